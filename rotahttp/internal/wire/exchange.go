package wire

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/eof"
)

// An Exchange is a request on its way to a backend. After a result with an error,
// it may be given to a client again.
type Exchange struct {
	Request *http.Request
	Interim InterimHandler // may be nil
	Fresh   bool           // do not use an idle HTTP/1 connection

	// FixedHeader means that nobody will change the request's header, even after the
	// exchange has ended. That saves a copy.
	FixedHeader bool

	// UploadTime is how long an upload may go on after its response has ended.
	UploadTime time.Duration

	// ShortTimeout means that the request may time out too soon to show that its connection is dead.
	ShortTimeout bool

	mu      sync.Mutex // guards the rest
	cause   error
	target  Aborter
	unwatch func() bool // nil unless the context is being watched
}

// An InterimHandler takes the 1xx responses that come before the final one.
type InterimHandler interface {
	Interim(status int, header http.Header)
}

// An Aborter is whatever an exchange is waiting on.
type Aborter interface {
	// Abort makes the wait fail. It must not call the exchange.
	Abort()
}

// AbortFunc is an [Aborter] such as a context's cancel function.
type AbortFunc func()

// Abort calls f.
func (f AbortFunc) Abort() { f() }

// Abort makes the exchange fail with cause, as does the end of the request's
// context. It may be called at any time, from any goroutine. The first cause wins.
func (x *Exchange) Abort(cause error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.cause == nil {
		x.cause = AsFailure(cause)
		if x.target != nil {
			x.target.Abort()
		}
	}
}

// Cause returns why the exchange was aborted, or nil.
func (x *Exchange) Cause() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.cause
}

// An Attachment links an exchange to what it is waiting on.
type Attachment struct{ exchange *Exchange }

// Attach directs aborts to target, until Detach. If the exchange has been aborted
// already, it returns the cause instead.
func (x *Exchange) Attach(target Aborter) (Attachment, error) {
	a, err := x.AttachUnwatched(target)
	if err == nil {
		a.WatchContext()
	}
	return a, err
}

// AttachUnwatched is Attach, but the end of the request's context aborts nothing
// until WatchContext is called.
func (x *Exchange) AttachUnwatched(target Aborter) (Attachment, error) {
	if ctx := x.Request.Context(); ctx.Err() != nil {
		x.Abort(context.Cause(ctx))
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.cause != nil {
		return Attachment{}, x.cause
	}
	x.target = target
	return Attachment{x}, nil
}

// WatchContext makes the end of the request's context abort the exchange.
func (a Attachment) WatchContext() {
	x := a.exchange
	x.mu.Lock()
	defer x.mu.Unlock()
	if ctx := x.Request.Context(); x.target != nil && x.unwatch == nil && ctx.Done() != nil {
		x.unwatch = context.AfterFunc(ctx, func() { x.Abort(context.Cause(ctx)) })
	}
}

// Detach returns the cause if the target has been aborted. If it returns nil, the
// target never will be, and so it is safe to use for another request.
func (a Attachment) Detach() (cause error) {
	x := a.exchange
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.unwatch != nil {
		x.unwatch()
	}
	x.target, x.unwatch = nil, nil
	return x.cause
}

// AsFailure returns the cause of an abort as an error for a Read, where io.EOF would
// mean that the body is whole.
func AsFailure(cause error) error {
	if eof.Is(cause) {
		return io.ErrUnexpectedEOF
	}
	return cause
}
