package rotahttp

import (
	"errors"
	"math"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

// This file reins in the resending that net/http does by itself, which knows
// nothing of MaxAttempts, and over HTTP/2 extends to a POST that has arrived.

var errResent = errors.New("the connection or stream broke")

// A progress is how far net/http has got with an attempt.
type progress struct {
	began  atomic.Bool                 // it accepted the request, and looked for a connection
	conn   atomic.Pointer[watchedConn] // the latest that it found
	sent   atomic.Bool                 // some of the request may have arrived
	writes atomic.Int32                // how often it has written the headers
	limit  int32                       // how often it may
}

// roundTrip sends the request, and lets it be resent to the same backend only where that is safe.
func (a *attempt) roundTrip(via http.RoundTripper) (*http.Response, error) {
	out := &a.request
	if !idempotent(out.Method) {
		out.Header = withoutReplay(out.Header)
	}
	switch {
	case a.repeatable:
		a.limit = 2 // enough for a stale connection, but not to break a whole pool of them
	case a.lease.Value().Scheme == "http":
		a.limit = math.MaxInt32 // HTTP/1 resends it only if no byte left
	default:
		a.limit = 1
	}
	if a.body == nil {
		return via.RoundTrip(out)
	}
	out.Trailer = a.body.trailerNames.Clone()
	a.trailer = out.Trailer
	out.Body, out.GetBody = a.body.open(a), nil
	if a.limit > 1 {
		out.GetBody = a.openBody
	}
	response, err := via.RoundTrip(out)
	if err != nil && unprocessed(err) {
		a.writes.Store(0)
		again := *out
		if again.Body, _ = a.openBody(); again.Body != nil {
			return via.RoundTrip(&again)
		}
	}
	return response, err
}

// unprocessed reports whether an HTTP/2 backend has promised that it did not act on
// a request. net/http tells that apart from other resets only in this error's text.
func unprocessed(err error) bool {
	text := err.Error()
	return strings.Contains(text, "cannot retry err") && (strings.Contains(text, "graceful shutdown GOAWAY") || strings.Contains(text, "REFUSED_STREAM"))
}

func (a *attempt) getConn(string) {
	a.began.Store(true)
	if a.writes.Load() >= a.limit {
		a.cancel(errResent)
	} else {
		a.sent.Store(false) // or else repeating it is harmless
	}
}

func (a *attempt) gotConn(info httptrace.GotConnInfo) {
	a.conn.Store(watched(info.Conn))
	a.sent.Store(true)
}

func (a *attempt) wroteHeaders() { a.writes.Add(1) }

// withoutReplay stops net/http from resending a POST on the strength of a header
// that the backend may know nothing about. It looks for these exact spellings,
// and to the backend their letter case makes no difference.
func withoutReplay(header http.Header) http.Header {
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := header[name]; ok {
			header = header.Clone()
			delete(header, name)
			header[strings.ToLower(name)] = values
		}
	}
	return header
}
