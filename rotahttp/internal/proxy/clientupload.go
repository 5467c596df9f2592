package proxy

import (
	"net/http"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// This file has what the proxy does about an upload that has not ended with its response.

// awaitUpload follows a success that came before the end of the upload. The backend
// may still be reading, and the body cannot be read once the handler has returned.
// ended is nil if there is nothing to wait for.
func (c *clientSide) awaitUpload(ended <-chan struct{}, r *http.Response) {
	if ended == nil {
		return
	}
	// Many clients stop sending when they have their answer, so it is flushed only when the
	// upload pauses. Unless it has a length, only the handler's return can end it, and a
	// client that has paused may be waiting for that.
	whole := c.request.ProtoMajor == 1 && r.ContentLength >= 0 && len(r.Trailer) == 0
	for {
		before := c.readEdges.Load()
		select {
		case <-ended:
			return
		case <-time.After(wire.LongPause):
		}
		if c.readEdges.Load() != before {
			continue
		}
		if clientPaused := before%2 == 1; clientPaused && !whole || http.NewResponseController(c.writer).Flush() != nil {
			return
		}
	}
}

const (
	// lastReadWait lets a read from a client that is still sending end without an error.
	lastReadWait = 20 * time.Millisecond
	// lingerTime is how long the server may then go on discarding the body. Closing
	// with bytes unread resets the connection, which can destroy the response.
	lingerTime = time.Second
)

// endUpload runs as the handler returns. An HTTP/1 server then reads the rest of
// the body, so a client that has stalled would keep its connection for ever.
func (c *clientSide) endUpload() {
	c.closed.Store(true)
	c.endInterims() // also after a panic
	if c.bodyDone.Load() || c.request.ProtoMajor != 1 {
		return
	}
	control := http.NewResponseController(c.writer)
	if control.SetReadDeadline(time.Now().Add(lastReadWait)) != nil {
		return
	}
	c.reading.Lock() // the server would remove the deadline if it found a read in progress
	defer c.reading.Unlock()
	_ = control.SetReadDeadline(time.Now().Add(lingerTime))
}
