package rotahttp_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

func TestABackendsLastErrorSaysWhatWentWrong(t *testing.T) {
	t.Parallel()
	cutOff := func(then http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "begun")
			_ = http.NewResponseController(w).Flush()
			then(w, r)
		}
	}
	grpcFailure := func(prefix string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/grpc")
			if prefix != "" {
				_ = http.NewResponseController(w).Flush()
			}
			w.Header().Set(prefix+"Grpc-Status", "13")
			w.Header().Set(prefix+"Grpc-Message", "disk 100%25 full")
		}
	}
	for _, c := range []struct {
		want    string
		backend *backend
		grpc    bool
	}{
		{want: "certificate", backend: serveAs(t, "https", echo)},
		{want: "refused", backend: dead(t)},
		{want: "status 503", backend: serve(t, answer(503))},
		{want: "status 429", backend: serve(t, answer(429))},
		{want: "no response in time", backend: serve(t, stall)},
		{want: "body broke off: unexpected EOF", backend: serve(t, cutOff(readThenHangUp))},
		{want: "body was silent", backend: serve(t, cutOff(stall))},
		{want: "gRPC status INTERNAL: disk 100% full", backend: serveAs(t, "h2c", grpcFailure("")), grpc: true},
		{want: "gRPC status INTERNAL: disk 100% full", backend: serveAs(t, "h2c", grpcFailure(http.TrailerPrefix)), grpc: true},
		{want: "no gRPC status", backend: serveAs(t, "h2c", echo), grpc: true},
		{want: "^$", backend: serve(t, answer(404))},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			transport, err := rotahttp.NewTransport(members(c.backend), config{ResponseTimeout: time.Second, BodyTimeout: time.Second})
			if !assert.NoError(t, err) {
				return
			}
			defer transport.Close()
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://service/", nil)
			if c.grpc {
				request.Method = http.MethodPost
				request.Header.Set("Content-Type", "application/grpc")
			}
			if response, err := transport.RoundTrip(request); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
			assert.Regexp(t, c.want, transport.Group().Stats()[0].LastError)
		})
	}
}

func TestTheAccessLogNamesTheBackendsThatWereTried(t *testing.T) {
	t.Parallel()
	logOf := func(backends ...*backend) *syncBuffer {
		log := new(syncBuffer)
		newRig(t, inOrder(backends...), config{}, func(h *rotahttp.HandlerConfig) { h.AccessLog = log.logger() }).get()
		return log
	}
	a, b, good := dead(t), dead(t), serve(t, echo)
	logOf(a).await(t, "attempts=1 tried="+a.host()+"\n")
	logOf(a, b).await(t, "attempts=2 tried="+a.host()+","+b.host()+"\n")
	logOf(a, good).await(t, "backend="+good.host()+" attempts=2 tried="+a.host()+","+good.host()+"\n")
	logOf(good).await(t, "backend="+good.host()+" attempts=1\n")

	var many []*backend
	var hosts []string
	for i := range 12 {
		many = append(many, dead(t))
		hosts = append(hosts, many[i].host())
	}
	logOf(many...).await(t, "attempts=12 tried="+strings.Join(hosts[:10], ",")+",...\n")
}

func TestOnlyALongPollsCallerMayGiveUpWithoutAnError(t *testing.T) {
	t.Parallel()
	for longPoll, class := range map[bool]string{false: "error", true: "4xx"} {
		ctx, giveUp := context.WithCancel(t.Context())
		backend := serve(t, func(w http.ResponseWriter, r *http.Request) { giveUp(); stall(w, r) })
		transport, err := rotahttp.NewTransport(members(backend), config{LongPoll: func(*http.Request) bool { return longPoll }})
		require.NoError(t, err)
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://service/", nil)
		_, err = transport.RoundTrip(request)
		require.ErrorIs(t, err, context.Canceled)
		assert.EqualValues(t, 1, transport.Stats().Responses[class], class)
		require.NoError(t, transport.Close())
	}
}
