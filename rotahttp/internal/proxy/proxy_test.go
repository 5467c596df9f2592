package proxy

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/upstream"
)

type senderFunc func(*http.Request, send.Options) send.Result

func (f senderFunc) Send(r *http.Request, opts send.Options) send.Result { return f(r, opts) }
func (senderFunc) ReadsLoadReports() bool                                { return false }

// through sends one GET, with the ID 7, through a proxy.
func through(sender senderFunc) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "http://shop/", nil), httptest.NewRecorder()
	r.Header = http.Header{idHeader: {"7"}, "Connection": {"X-Hop"}, "X-Hop": {"1"}, "X-Forwarded-For": {"198.51.100.1"}}
	cfg := Config{KeepInboundID: true, Logger: slog.New(slog.DiscardHandler), ClientTimeout: time.Minute}
	New(func() Sender { return sender }, cfg).ServeHTTP(w, r)
	return w
}

func TestOnlyEndToEndFieldsPass(t *testing.T) {
	w := through(func(r *http.Request, opts send.Options) send.Result {
		delete(r.Header, loopField) // its value is random
		assert.Equal(t, http.Header{
			idHeader: {"7"}, "User-Agent": nil,
			"X-Forwarded-For": {"192.0.2.1"}, "X-Forwarded-Host": {"shop"}, "X-Forwarded-Proto": {"http"},
		}, r.Header)
		assert.Equal(t, time.Minute, opts.ClientTimeout)
		header := http.Header{"Keep-Alive": {"timeout=5"}, "Content-Type": {"text/plain"}}
		return send.Result{Response: &http.Response{StatusCode: http.StatusCreated, Header: header, Body: http.NoBody}}
	})
	assert.Equal(t, http.StatusCreated, w.Code)
	assert.Equal(t, http.Header{idHeader: {"7"}, "Content-Type": {"text/plain"}}, w.Header())
}

func TestErrorGivesItsStatusAndHidesItsCause(t *testing.T) {
	for want, result := range map[string]send.Result{
		"503 Service Unavailable": {Err: upstream.ErrFull},
		"408 Request Timeout":     {Err: send.ErrClientStalled},
		"502 Bad Gateway":         {Err: io.ErrUnexpectedEOF},
		"504 Gateway Timeout":     {Err: io.ErrUnexpectedEOF, Deadline: time.Unix(1, 0)},
	} {
		w := through(func(*http.Request, send.Options) send.Result { return result })
		assert.Equal(t, want+"\nRequest ID: 7\n", w.Body.String())
	}
}
