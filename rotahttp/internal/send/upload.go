package send

import (
	"maps"
	"net/http"
	"sync/atomic"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/rotahttp/internal/replay"
)

// An upload is the body as one sending reads it. Closing it leaves the source open
// for the next. Its unexported methods accept nil, for a request with no body.
type upload struct {
	source  *replay.Body
	reader  *replay.Reader
	timer   *waitTimer
	trailer http.Header
	origin  *callersBody
	closed  atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.timer.waitForClient(u)
	return u.afterRead(u.reader.Read(p))
}

// ReadDirect implements [wire.DirectReader].
func (u *upload) ReadDirect(p []byte) (int, error) {
	u.timer.waitForClient(u)
	return u.afterRead(u.reader.ReadDirect(p))
}

func (u *upload) afterRead(n int, err error) (int, error) {
	if u.closed.Load() {
		return 0, replay.ErrClosed
	}
	u.timer.waitForBackend(u, err != nil)
	if eof.Is(err) && u.trailer != nil {
		maps.Copy(u.trailer, u.origin.trailer)
		u.trailer = nil // the request has it; net/http may read it while reading on here
	}
	return n, err
}

func (u *upload) Close() error {
	u.closed.Store(true)
	return u.reader.Close()
}

func (u *upload) close() {
	if u != nil {
		_ = u.Close()
	}
}

// broken reports whether the caller has failed to supply the body.
func (u *upload) broken() bool {
	if u == nil {
		return false
	}
	err := u.source.Err()
	return err != nil && !eof.Is(err)
}

// unfinished reports whether some of the body has not been given to the backend.
func (u *upload) unfinished() bool { return u != nil && !u.reader.AtEnd() }

// whenClosed returns a channel that is closed with the upload, or nil if that is past.
func (u *upload) whenClosed() <-chan struct{} {
	if u == nil {
		return nil
	}
	return u.reader.WhenClosed()
}
