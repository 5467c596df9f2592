package rotahttp_test

import (
	"fmt"
	"maps"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const nativeType, webType = "application/grpc", "application/grpc-web"

func (r *rig) assertOneCall(status int, code string) {
	r.t.Helper()
	r.log.await(r.t, "grpc_status="+code)
	r.log.await(r.t, fmt.Sprintf("status=%d bytes=", status))
	counts := r.Stats().Responses
	maps.DeleteFunc(counts, func(_ string, n uint64) bool { return n == 0 })
	assert.Equal(r.t, map[string]uint64{fmt.Sprint(status/100, "xx"): 1}, counts)
}

func TestGRPCCallIsLoggedAndCountedByItsOwnStatus(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind, field, value, body string
		status                   int
		code                     string
	}{
		"OK":               {nativeType, "Trailer:Grpc-Status", "0", "x", 200, "OK"},
		"refused at once":  {nativeType, "Grpc-Status", "5", "", 404, "NOT_FOUND"},
		"failed at once":   {nativeType, "Grpc-Status", "13", "", 500, "INTERNAL"},
		"failed later":     {nativeType, "Trailer:Grpc-Status", "14", "x", 503, "UNAVAILABLE"},
		"a made-up code":   {nativeType, "Grpc-Status", "99", "", 500, "UNKNOWN"},
		"no status":        {nativeType, "Other", "", "x", 500, "UNKNOWN"},
		"web, in the body": {webType, "Other", "", "\x80\x00\x00\x00\x10grpc-status:15\r\n", 500, "DATA_LOSS"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, members(serveAs(t, "h2c", func(w http.ResponseWriter, _ *http.Request) {
				w.Header()["Content-Type"], w.Header()[c.field] = []string{c.kind}, []string{c.value}
				if fmt.Fprint(w, c.body); c.body != "" {
					w.(http.Flusher).Flush() // as gRPC does; with a length, the client could leave before the trailer
				}
			})), config{})
			assert.Equal(t, http.StatusOK, r.do("POST", "x", "Content-Type", c.kind).StatusCode)
			r.assertOneCall(c.status, c.code)
		})
	}
}

func TestGRPCStreamThatBreaksOffIsBlamedOnWhoeverLeft(t *testing.T) {
	t.Parallel()
	for code, status := range map[string]int{"CANCELLED": 499, "UNAVAILABLE": 503} {
		t.Run(code, func(t *testing.T) {
			crash := make(chan struct{})
			r := newRig(t, members(serveAs(t, "h2c", func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", nativeType)
				w.(http.Flusher).Flush()
				select {
				case <-crash:
				case <-r.Context().Done():
				}
				panic(http.ErrAbortHandler)
			})), config{})
			client := r.dial("POST / HTTP/1.1\r\nHost: a\r\nContent-Type: application/grpc\r\nContent-Length: 0\r\n\r\n")
			require.Equal(t, http.StatusOK, client.response().StatusCode)
			if code == "CANCELLED" {
				client.hangUp()
			} else {
				close(crash)
			}
			r.assertOneCall(status, code)
		})
	}
}

func TestGRPCCallThatIsAnsweredWithAWebPageIsLoggedAsFailed(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{nativeType, webType} {
		r := newRig(t, members(serveAs(t, "h2c", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })), config{})
		assert.Equal(t, http.StatusOK, r.do("POST", "x", "Content-Type", kind).StatusCode)
		r.assertOneCall(http.StatusInternalServerError, "UNKNOWN")
	}
}
