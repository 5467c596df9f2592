package send

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/rotahttp/internal/replay"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// A requestBody gives each attempt the request's body from its start.
type requestBody struct {
	request *http.Request
	keeping replay.Config
	// Reading the body fills in the request's trailer, so its names are copied first.
	trailerNames http.Header

	mu     sync.Mutex   // a duplicate opens the body on a goroutine of its own
	source *replay.Body // nil if there is no body; guarded by mu
	origin *callersBody // what source reads; guarded by mu
}

func (b *requestBody) init(r *http.Request, limit int, shared *replay.Allowance) {
	if b.request = r; wire.HasBody(r) {
		b.keeping = replay.Config{Length: r.ContentLength, Limit: limit, Shared: shared, CloseWait: wire.LongPause}
		b.trailerNames = r.Trailer.Clone()
		b.setSource(r.Body)
	}
}

func (b *requestBody) setSource(body io.ReadCloser) {
	b.origin = &callersBody{ReadCloser: body, ctx: b.request.Context(), trailer: b.request.Trailer}
	b.source = replay.New(b.origin, b.keeping)
}

// An HTTP/1 server notices that its client has hung up only once the body has been read
// to its end. Left unread, a request that is abandoned in the queue would still be sent.
const (
	// No client gives up after a wait shorter than this, so those cost nothing.
	hangUpWatchDelay = 10 * time.Millisecond
	// hangUpCheck is the time that the server gets to notice, on a goroutine of its own.
	hangUpCheck = 2 * time.Millisecond
)

// watchForHangUp is for a wait in the queue. It reads the body ahead if that can be kept.
// A longer one has its last bytes held back, so that the backend never gets all of it.
func (b *requestBody) watchForHangUp() (stop func()) {
	r, source, origin := b.request, b.source, b.origin // no duplicate runs during a wait
	if source == nil || r.ProtoMajor != 1 || r.Context().Value(http.ServerContextKey) == nil {
		return func() {}
	}
	readAhead := r.Header["Expect"] == nil // such a client sends once the backend has agreed
	timer := time.AfterFunc(hangUpWatchDelay, func() {
		if origin.checkEnd.Store(true); readAhead {
			source.ReadAhead()
		}
	})
	return func() { timer.Stop() }
}

// A callersBody deals with the end of the body that the caller gave.
type callersBody struct {
	io.ReadCloser
	ctx      context.Context
	checkEnd atomic.Bool // the end counts only if the caller is still there
	// trailer is the caller's own until the end, and then a copy. An attempt may get there
	// later, when the caller has its request back.
	trailer http.Header
}

func (b *callersBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if eof.Is(err) {
		if b.trailer = b.trailer.Clone(); b.checkEnd.Load() && !pause.For(b.ctx, hangUpCheck) {
			return 0, b.ctx.Err()
		}
	}
	return n, err
}

// emptyBodyWait is how long net/http waits for the same purpose.
const emptyBodyWait = 200 * time.Millisecond

// openFirst is the first open. It looks into a body of unknown length, for a method
// that usually has none: many servers refuse a chunked GET, even if it is empty.
func (b *requestBody) openFirst() *upload {
	r := b.request
	u, _ := b.open()
	if b.source == nil || r.ContentLength > 0 || len(r.TransferEncoding) > 0 || r.Header["Expect"] != nil {
		return u
	}
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions, "PROPFIND", "SEARCH":
		if size, err := b.source.Fill(1, emptyBodyWait); size == 0 && eof.Is(err) {
			u.close()
			b.release()
			b.source, u = nil, nil
		}
	}
	return u
}

// open returns the body for one more sending, or nil if the request has none. It
// fails if the start of the body is gone and the request has no GetBody.
func (b *requestBody) open() (u *upload, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.source == nil {
		return nil, true
	}
	r, reader := b.request, b.source.NewReader()
	if reader == nil && r.GetBody != nil {
		if again, err := r.GetBody(); err == nil {
			b.source.Release()
			b.setSource(again)
			reader = b.source.NewReader()
		}
	}
	if reader == nil {
		return nil, false
	}
	return &upload{source: b.source, reader: reader, trailer: b.trailerNames.Clone(), origin: b.origin}, true
}

// canOpen reports whether open is likely to succeed.
func (b *requestBody) canOpen() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.source == nil || b.request.GetBody != nil {
		return true
	}
	reader := b.source.NewReader()
	return reader != nil && reader.Close() == nil
}

// release closes the body, as soon as the last upload has finished with it.
func (b *requestBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.source != nil {
		b.source.Release()
	}
}
