package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// A clientSide is the proxy's dealings with its client, for one request. Its Read
// and Close are the request's body.
type clientSide struct {
	writer     http.ResponseWriter
	request    *http.Request
	stallLimit time.Duration // for a client that takes none of the response; 0 is none
	hidesLoad  bool          // the backends' load reports are for the proxy alone

	// mu orders the interim responses, which come from other goroutines, before the final one.
	mu           sync.Mutex
	final        bool // guarded by mu
	owesContinue atomic.Bool

	reading          sync.Mutex   // held during a read of the body
	readEdges        atomic.Int64 // rises as each read begins and ends, so it is odd during one
	bodyDone, closed atomic.Bool
	onBodyDone       func()                // may be nil
	bodyErr          atomic.Pointer[error] // why the body could not be read to its end
}

func newClientSide(w http.ResponseWriter, r *http.Request) *clientSide {
	c := &clientSide{writer: w, request: r}
	if r.ContentLength == 0 || r.Body == nil {
		c.bodyDone.Store(true)
	} else if r.ProtoMajor == 1 {
		detachLimits(r.Body)
		c.owesContinue.Store(httpguts.HeaderValuesContainsToken(r.Header["Expect"], "100-continue"))
	}
	return c
}

// body returns the request's body, or nil if it has none.
func (c *clientSide) body() io.ReadCloser {
	if c.bodyDone.Load() {
		return nil
	}
	return c
}

// filterTrailer gives out a trailer of its own, without the fields that the header
// could not have had either. The server fills in the request's at the body's end.
func (c *clientSide) filterTrailer(out *http.Request, untrusted bool) {
	if len(out.Trailer) == 0 {
		return
	}
	from, to := out.Trailer, http.Header{}
	c.onBodyDone = func() {
		clear(to)
		copyEndToEnd(to, from, c.request.Header["Connection"], untrusted)
		delete(to, idHeader)
	}
	c.onBodyDone()
	out.Trailer = to
}

func (c *clientSide) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if c.owesContinue.Load() {
		c.Interim(http.StatusContinue, nil) // the server would send it too, but without c.mu
	}
	c.readEdges.Add(1)
	defer c.readEdges.Add(1) // after bodyErr, for readError
	n, err := c.request.Body.Read(p)
	switch {
	case err == nil:
	case !eof.Is(err):
		c.bodyErr.CompareAndSwap(nil, new(err))
	case !c.bodyDone.Swap(true) && c.onBodyDone != nil:
		c.onBodyDone()
	}
	return n, err
}

// readError returns why the body could not be read, or nil. An HTTP/1 server cancels the request's
// context before a failed read returns, so it then gives that read a moment to end.
func (c *clientSide) readError() error {
	if c.request.ProtoMajor == 1 && errors.Is(c.request.Context().Err(), context.Canceled) {
		for began := time.Now(); c.readEdges.Load()%2 == 1 && time.Since(began) < wire.LongPause; {
			time.Sleep(time.Millisecond)
		}
	}
	if err := c.bodyErr.Load(); err != nil {
		return *err
	}
	return nil
}

// Close leaves the body to the server, whose own Close can block.
func (c *clientSide) Close() error { return nil }

// Interim implements [wire.InterimHandler]. An HTTP/1.0 client would take a 1xx for
// the final response, so it gets none (RFC 9110, 15.2).
//
// Much middleware makes the same mistake, so a 1xx goes straight to the server's writer.
// If that is hidden it is dropped, and the server sends 100 Continue when the body is read.
func (c *clientSide) Interim(status int, header http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if status == http.StatusContinue {
		c.owesContinue.Store(false)
	}
	server := innermost(c.writer)
	if c.final || !c.request.ProtoAtLeast(1, 1) || !isServers(server) {
		return
	}
	fields := server.Header()
	forFinal := maps.Clone(fields) // as set by the handlers around the proxy
	clear(fields)
	copyEndToEnd(fields, header, header["Connection"], false)
	delete(fields, idHeader)
	if c.hidesLoad {
		loadreport.Drop(fields)
	}
	// When a client leaves, an HTTP/2 server returns from WriteHeader while another
	// goroutine still reads the map. This field is never sent in a 1xx, and to remove it
	// the server copies the map.
	fields["Content-Length"] = nil
	stream := newStreamWriter(server, c.stallLimit) // the attempt, and so its timeout, waits for this write
	stream.writeInterim(status)
	stream.close()
	clear(fields)
	maps.Copy(fields, forFinal)
}

// beginFinal must come before any use of the writer for the final response.
func (c *clientSide) beginFinal() {
	c.endInterims()
	// On a connection that it means to keep, an HTTP/1 server would first wait for
	// the rest of the body and throw it away.
	if !c.bodyDone.Load() {
		c.closeAfterResponse()
	}
}

func (c *clientSide) endInterims() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.final = true
}

func (c *clientSide) closeAfterResponse() {
	if c.request.ProtoMajor == 1 {
		c.writer.Header().Set("Connection", "close")
	}
}
