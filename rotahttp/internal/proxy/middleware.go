package proxy

import (
	"net"
	"net/http"
	"time"
)

// This file has what the proxy does so that middleware cannot change what a response means.

// innermost returns the writer under all wrappers that have an Unwrap method.
func innermost(w http.ResponseWriter) http.ResponseWriter {
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return w
		}
		w = wrapper.Unwrap()
	}
}

// isServers tells a server's own writer from a wrapper that has no Unwrap method.
func isServers(w http.ResponseWriter) bool {
	_, ok := w.(interface{ SetWriteDeadline(time.Time) error })
	return ok
}

// canFlush reports whether a flush would get through all wrappers. echo's writer panics if
// it does not, and on a timer's goroutine that would end the program.
func canFlush(w http.ResponseWriter) bool {
	switch innermost(w).(type) {
	case http.Flusher, interface{ FlushError() error }:
		return true
	default:
		return false
	}
}

// abort ends a response that has begun, so that the client cannot take it for whole.
func (c *clientSide) abort() {
	c.breakResponse()
	if c.request.Context().Value(http.ServerContextKey) != nil { // only a server recovers from it
		panic(http.ErrAbortHandler)
	}
}

// breakResponse sends what has been written, and makes sure that nothing follows it. A panic
// alone is not enough: if middleware recovers from it, the server ends the response properly.
func (c *clientSide) breakResponse() {
	_ = http.NewResponseController(c.writer).Flush()
	server := http.NewResponseController(innermost(c.writer)) // gin refuses Hijack after a write
	// A deadline in the past resets an HTTP/2 stream, and keeps the last chunk from an HTTP/1.1 client.
	if server.SetWriteDeadline(time.Unix(1, 0)) == nil && c.request.ProtoAtLeast(1, 1) {
		return
	}
	conn, _, err := server.Hijack()
	if err != nil {
		return
	}
	if !c.request.ProtoAtLeast(1, 1) {
		// Here a body may end with an orderly close, of TLS or of TCP, so only a reset shows the break.
		if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
			conn = secure.NetConn()
		}
		if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
			_ = tcp.SetLinger(0)
		}
	}
	conn.Close()
}
