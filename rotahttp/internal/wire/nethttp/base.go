package nethttp

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// A Base is a wire client over a user's RoundTripper, which owns the connections and
// may serve any number of backends.
type Base struct {
	RoundTripper http.RoundTripper
}

// CloseIdle implements [wire.Client].
func (b Base) CloseIdle() { (&http.Client{Transport: b.RoundTripper}).CloseIdleConnections() }

// Close does nothing, because other backends and other users may need the connections.
func (Base) Close() {}

// Do implements [wire.Client].
func (b Base) Do(x *wire.Exchange) wire.Result {
	if err := checkRequest(x.Request); err != nil {
		return wire.Invalid(x.Request, err)
	}
	s, err := newStream(x)
	if err != nil {
		return wire.NotConnected(x, err)
	}
	var connecting atomic.Bool
	s.trace.GetConn = func(string) { connecting.Store(true) }
	s.trace.GotConn = func(httptrace.GotConnInfo) { connecting.Store(false) }
	response, err := s.roundTrip(b.RoundTripper, true)
	if err == nil {
		if response.Header == nil {
			response.Header = http.Header{}
		}
		return wire.Result{Response: response, Delivery: wire.Perhaps}
	}
	aborted, wrote := s.ctx.Err() != nil, s.wrote.Load()
	result := wire.Result{Err: s.end(err), Delivery: wire.Perhaps}
	switch text := err.Error(); {
	case aborted:
		result.Connecting = connecting.Load()
	case isDialError(err) && !wrote: // net/http resends some requests itself, so a dial can follow a delivery
		return wire.DialFailure(result.Err)
	case text == cannotResend(gracefulGoAwayText), text == cannotResend(notUsableText):
		result.Delivery, result.Stale = wire.Refused, true
	case strings.HasPrefix(text, cannotResendPrefix+"stream error: ") && strings.Contains(text, "; REFUSED_STREAM"):
		result.Delivery = wire.Refused
	case !wrote && (strings.Contains(text, "http2: invalid ") || strings.Contains(text, "http2: request header list larger")):
		result.Delivery, result.Fault = wire.Nothing, wire.RequestFault // as for an Upgrade field
	}
	return result
}

// net/http's transport reports in this way that a request with a body was not processed.
// It gets no GetBody, with which it would also repeat POSTs that have an Idempotency-Key.
const cannotResendPrefix = "http2: Transport: cannot retry err ["

func cannotResend(cause string) string {
	return cannotResendPrefix + cause + "] after Request.Body was written; define Request.GetBody to avoid this error"
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || isDialError(op.Err)) // a proxy's is inside another
}

// checkRequest refuses what net/http would. Its own error looks like any other, so one
// bad caller would be retried on every backend and count against them.
func checkRequest(r *http.Request) error {
	if r.Method != "" && !httpguts.ValidHeaderFieldName(r.Method) { // both are tokens
		return fmt.Errorf("invalid method %.80q", r.Method)
	}
	if host, err := httpguts.PunycodeHostPort(r.Host); err != nil || !httpguts.ValidHostHeader(host) {
		return fmt.Errorf("invalid Host %.80q", r.Host)
	}
	if !wire.HasBody(r) && r.ContentLength > 0 {
		return fmt.Errorf("ContentLength is %d, but there is no body", r.ContentLength)
	}
	for _, fields := range [...]http.Header{r.Header, r.Trailer} {
		for name, values := range fields {
			if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, func(v string) bool { return !httpguts.ValidHeaderFieldValue(v) }) {
				return fmt.Errorf("invalid header field %.80q", name) // the value may be a secret
			}
		}
	}
	return checkURL(r.URL)
}
