// Package wire defines how one request goes to one backend. Unlike a RoundTripper,
// a [Client] never resends, and says how much of the request was delivered.
package wire

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// A Client holds the connections to one backend. It is safe for concurrent use.
type Client interface {
	// Do sends the request and waits for the head of the final response. It closes
	// the request's body, possibly after it has returned. The caller must read the
	// response's body to its end, or close it.
	Do(*Exchange) Result

	// CloseIdle closes the connections that have no request.
	CloseIdle()

	// Close is CloseIdle now and after each request that is still open or comes later.
	Close()
}

// A Delivery says what the backend may have done with a request.
type Delivery int

// The deliveries. Only after Perhaps is it unsafe to send a POST again.
const (
	Nothing Delivery = iota // no byte left this process
	Refused                 // the backend said that it did not process the request
	Perhaps                 // the backend may have received all of it
)

// A Fault says whose error ended an exchange.
type Fault int

// The faults.
const (
	BackendFault Fault = iota
	RequestFault       // the request is not valid
	LocalFault         // this process lacks a resource, such as a file descriptor
)

// A Result has either a response or an error.
type Result struct {
	Response *http.Response
	Err      error
	Delivery Delivery
	Fault    Fault

	// Stale means that the connection, and not the backend, is the likely cause: it
	// had been used before and broke without a byte of answer, or it was being retired.
	Stale bool

	// Connecting means that the exchange was aborted while it waited for a new
	// connection, to a backend whose last dial did not fail.
	Connecting bool
}

// Invalid returns the result for a request that may not be sent, and closes its body.
func Invalid(r *http.Request, err error) Result {
	CloseBody(r)
	return Result{Err: err, Fault: RequestFault}
}

// CloseBody closes a request's body, if it has one.
func CloseBody(r *http.Request) {
	if r.Body != nil {
		r.Body.Close()
	}
}

// CloseWrite ends the sending half of a tunnel, if conn can do that.
func CloseWrite(conn io.Writer) error {
	if conn, ok := conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// HasBody reports whether a request has a body to send.
func HasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// A DirectReader is a request body with a cheaper Read that Close may not interrupt.
type DirectReader interface {
	ReadDirect(p []byte) (int, error)
}

// A BufferedBody is a response body that knows when it cannot block.
type BufferedBody interface {
	// Buffered reports whether the rest of the body is in memory.
	Buffered() bool
}

// IsBuffered reports whether the rest of a response body is known to be in memory.
func IsBuffered(body io.Reader) bool {
	b, ok := body.(BufferedBody)
	return body == http.NoBody || ok && b.Buffered()
}

// MaxHeaderBytes limits the head of a response. Browsers stop at a quarter of it.
const MaxHeaderBytes = 1 << 20

// LongPause is a gap in a body that is more than the network's or the scheduler's
// doing. It is above TCP's least wait before it sends a lost packet again, 200 ms.
const LongPause = 250 * time.Millisecond

// Safe reports whether a method only reads (RFC 9110, 9.2.1).
func Safe(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}
