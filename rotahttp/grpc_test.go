package rotahttp_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/rotahttp/internal/grpchttp"
)

func TestAnswersToAGRPCCallAreJudgedAsItsClientSeesThem(t *testing.T) {
	t.Parallel()
	const native, web, text = "application/grpc", "application/grpc-web+proto", "application/grpc-web-text"
	frame := func(code int) string { return fmt.Sprintf("\x80\x00\x00\x00\x10grpc-status:%02d\r\n", code) }
	for name, c := range map[string]struct {
		call, answer    string
		status          int
		field, code     string
		body            string
		failed, retried bool
	}{
		"OK":                        {native, native, 200, "Trailer:Grpc-Status", "0", "x", false, false},
		"NOT_FOUND at once":         {native, native, 200, "Grpc-Status", "5", "", false, false},
		"UNAVAILABLE at once":       {native, native, 200, "Grpc-Status", "14", "", true, true},
		"UNAVAILABLE later":         {native, native, 200, "Trailer:Grpc-Status", "14", "x", true, false},
		"INTERNAL at once":          {native, native, 200, "Grpc-Status", "13", "", true, false},
		"no status":                 {native, native, 200, "Other", "", "x", true, false},
		"a web page":                {native, "text/html", 200, "Other", "", "<p>", true, true},
		"another server's 404":      {native, "text/html", 404, "Other", "", "<p>", true, true},
		"a 401":                     {native, "text/html", 401, "Other", "", "<p>", false, false},
		"web, UNAVAILABLE at once":  {web, web, 200, "Grpc-Status", "14", "", true, true},
		"web, OK":                   {web, web, 200, "Other", "", frame(0), false, false},
		"web, UNAVAILABLE later":    {web, web, 200, "Other", "", frame(14), true, false},
		"web, no status":            {web, web, 200, "Other", "", "\x00\x00\x00\x00\x00", true, false},
		"web text, OK":              {text, text, 200, "Other", "", base64.StdEncoding.EncodeToString([]byte(frame(0))), false, false},
		"web text, DATA_LOSS later": {text, text, 200, "Other", "", base64.StdEncoding.EncodeToString([]byte(frame(15))), true, false},
	} {
		first := serveAs(t, "h2c", func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"], w.Header()[c.field] = []string{c.answer}, []string{c.code}
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		second := serveAs(t, "h2c", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Grpc-Status", "0") })
		r := newRig(t, inOrder(first, second), config{Repeatable: func(*http.Request) bool { return true }})
		r.do("POST", "x", "Content-Type", c.call)
		assert.Equal(t, c.failed, r.failures() == 1, name)
		assert.Equal(t, c.retried, second.hits.Load() == 1, name)
	}
}

func TestRetryOfAGRPCCallIsToldWhatIsLeftOfItsTimeout(t *testing.T) {
	t.Parallel()
	const took = 100 * time.Millisecond
	slow := serve(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(took)
		answer(http.StatusServiceUnavailable)(w, r)
	})
	telling := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Grpc-Status", "0")
		w.Header().Set("Grpc-Timeout", r.Header.Get("Grpc-Timeout"))
	})
	r := newRig(t, inOrder(slow, telling), config{Repeatable: func(*http.Request) bool { return true }})
	began := time.Now()
	left := time.Until(grpchttp.Deadline(r.do("POST", "", "Content-Type", "application/grpc", "Grpc-Timeout", "1M").Header))
	assert.LessOrEqual(t, left, time.Minute-took)
	assert.GreaterOrEqual(t, left, time.Minute-time.Since(began))
}
