// Package nethttp has the wire clients that run on net/http: one for HTTP/2, and one
// for a user's own RoundTripper. For HTTP/2, net/http runs each connection and this
// package pools them, because net/http's own pool resends requests by rules of its own.
// Every workaround for net/http is here.
package nethttp

import (
	"cmp"
	"errors"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// A Client holds the HTTP/2 connections to one backend. Its dial function must return
// connections on which HTTP/2 has been agreed, or is known to be spoken.
type Client struct{ pool pool }

// New returns a client with no connections.
func New(cfg wire.Config) *Client { return &Client{pool{cfg: cfg}} }

// CloseIdle implements [wire.Client].
func (c *Client) CloseIdle() { c.pool.closeIdle() }

// Close implements [wire.Client].
func (c *Client) Close() { c.pool.close() }

// Do implements [wire.Client].
func (c *Client) Do(x *wire.Exchange) wire.Result {
	result, connected := c.DoIfConnected(x)
	if !connected {
		wire.CloseBody(x.Request)
	}
	return result
}

// DoIfConnected is Do, but leaves the request's body alone if it gets no connection.
func (c *Client) DoIfConnected(x *wire.Exchange) (result wire.Result, connected bool) {
	if err := checkURL(x.Request.URL); err != nil {
		return wire.Invalid(x.Request, err), true
	}
	s, err := newStream(x)
	if err != nil {
		return wire.Result{Err: err}, false
	}
	hooks := httptrace.ContextClientTrace(s.ctx)
	if hooks != nil && hooks.GetConn != nil {
		hooks.GetConn(x.Request.URL.Host)
	}
	var reused bool
	if s.conn, reused, err = c.pool.reserve(s.ctx); err != nil {
		connecting := s.ctx.Err() != nil && !c.pool.failing()
		result = wire.DialFailure(s.end(err))
		result.Connecting = connecting
		return result, false
	}
	if hooks != nil && hooks.GotConn != nil {
		hooks.GotConn(httptrace.GotConnInfo{Conn: s.conn.socket.Conn, Reused: reused})
	}
	readsBefore := s.conn.socket.reads.Load()
	response, err := s.roundTrip(s.conn, !x.FixedHeader)
	if err != nil {
		return s.fail(err, reused, s.conn.socket.reads.Load() == readsBefore), true
	}
	response.TLS = s.conn.tls
	return wire.Result{Response: response, Delivery: wire.Perhaps}, true
}

// checkURL refuses what net/http would send, and the backend would be blamed for refusing.
func checkURL(u *url.URL) error {
	if strings.ContainsFunc(u.Opaque+u.RawQuery, func(c rune) bool { return c < ' ' || c == 0x7f }) {
		return errors.New("invalid control character in the URL")
	}
	return nil
}

// fail ends an HTTP/2 stream that got no response. silent means that nothing has arrived
// on its connection since it began.
func (s *stream) fail(err error, reused, silent bool) wire.Result {
	closed, aborted := s.conn.Err() != nil, s.ctx.Err() != nil
	if aborted && s.conn.socket.isSettled() { // until then its dial has a timeout, and other requests wait for it
		s.conn.socket.noteUnanswered(!s.exchange.ShortTimeout && errors.Is(s.exchange.Cause(), os.ErrDeadlineExceeded))
	}
	refusal := s.conn.socket.refusal()
	result := wire.Result{Err: s.end(cmp.Or(refusal, err)), Delivery: wire.Perhaps}
	var reset streamError
	switch text := err.Error(); {
	case aborted: // an abort can return while the headers are being written
	case refusal != nil:
		result.Delivery = wire.Nothing
	case text == gracefulGoAwayText, text == notUsableText:
		result.Delivery, result.Stale = wire.Refused, true
	case errors.As(err, &reset) && reset.Code == refusedStream:
		result.Delivery = wire.Refused
	case s.wrote.Load():
		result.Stale = reused && closed && silent
	case closed:
		result.Delivery, result.Stale = wire.Nothing, reused
	default: // as for a bad header, or headers over the backend's limit
		result.Delivery, result.Fault = wire.Nothing, wire.RequestFault
	}
	return result
}

// net/http exports neither of these errors. Only their whole text may match, because
// other errors quote the client's path or the backend's words.
const (
	gracefulGoAwayText = "http2: Transport received Server's graceful shutdown GOAWAY"
	notUsableText      = "http2: client conn not usable"
)

// streamError has the fields of net/http's own, which errors.As then converts.
type streamError struct {
	StreamID, Code uint32
	Cause          error
}

func (streamError) Error() string { return "stream error" }

const refusedStream = 7 // RFC 9113, section 7
