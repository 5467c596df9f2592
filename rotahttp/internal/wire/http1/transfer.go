package http1

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// A transfer is one exchange's use of one connection.
type transfer struct {
	exchange   *wire.Exchange
	request    *http.Request
	attachment wire.Attachment
	trace      trace
	client     *Client
	conn       *conn
	upload     *bodyWriter // nil if the request has no body
	login      string      // see loginOf
	reused     bool        // conn has served an earlier request
	answered   bool        // a byte of a response has arrived

	reusable  bool // as far as the response's head shows
	idleLimit time.Duration
	body      io.ReadCloser // as net/http parses it
	remaining int64         // of the body; negative if unknown
	status    int           // 0 before the final response
	length    int64         // the response's ContentLength

	mu      sync.Mutex
	ended   error // why conn is no longer ours; guarded by mu
	bodyErr error // the request's body failed; guarded by mu
}

// awaitResponse reads up to the final response's body.
func (t *transfer) awaitResponse() wire.Result {
	returned := false
	defer func() {
		if !returned { // a hook has panicked
			_ = t.end(http.ErrAbortHandler)
		}
	}()
	response, err := t.readFinalHead()
	returned = true
	if err != nil {
		return t.fail(err, wire.Perhaps)
	}
	response.TLS = t.conn.tls
	if response.StatusCode == http.StatusSwitchingProtocols {
		return t.switchProtocols(response)
	}
	t.reusable = reusable(response, t.conn.head, t.login)
	t.idleLimit = min(t.client.cfg.IdleTimeout, statedIdleLimit(response.Header))
	t.status, t.length = response.StatusCode, response.ContentLength
	if t.upload != nil {
		t.upload.decide(response.StatusCode < http.StatusMultipleChoices && !response.Close)
	}
	if response.Body == http.NoBody {
		_ = t.end(io.EOF)
	} else {
		t.body, t.remaining, response.Body = response.Body, response.ContentLength, t
		if !t.Buffered() { // the caller may cancel without reading
			t.attachment.WatchContext()
		}
	}
	return wire.Result{Response: response, Delivery: wire.Perhaps}
}

func (t *transfer) readFinalHead() (*http.Response, error) {
	for {
		response, err := t.readHead()
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
		if err := t.trace.gotInterim(response); err != nil {
			return nil, bodyError{err}
		}
		if t.exchange.Interim != nil {
			t.exchange.Interim.Interim(response.StatusCode, response.Header)
		}
		if response.StatusCode == http.StatusContinue && t.upload != nil {
			t.upload.decide(true)
		}
	}
}

func (t *transfer) readHead() (*http.Response, error) {
	c := t.conn
	buffered, _ := c.in.Peek(c.in.Buffered())
	c.head, c.readingHead = append(c.head[:0], buffered...), true
	defer func() { c.readingHead = false }()
	if !t.answered {
		if _, err := c.in.Peek(1); err != nil {
			return nil, fmt.Errorf("the connection ended before a response: %w", err)
		}
		t.answered, c.answered = true, true
		t.trace.gotFirstResponseByte()
	}
	response, err := http.ReadResponse(c.in, t.request)
	switch {
	case err != nil && len(c.head) >= wire.MaxHeaderBytes:
		return nil, errHeadTooLarge // the parser may have complained about the line that was cut
	case err != nil:
		return nil, fmt.Errorf("reading the response: %.200w", err)
	case response.ProtoMajor != 1 || response.StatusCode < http.StatusContinue:
		return nil, fmt.Errorf("invalid status line: %s %d", response.Proto, response.StatusCode)
	}
	c.head = c.head[:len(c.head)-c.in.Buffered()]
	restoreConnectionHeader(response, c.head)
	return response, nil
}

// fail ends a transfer that got no response.
func (t *transfer) fail(err error, delivery wire.Delivery) wire.Result {
	cause := t.end(err)
	result := wire.Result{Err: cause, Delivery: delivery}
	switch broken, ok := errors.AsType[bodyError](cause); {
	case ok:
		result.Err, result.Fault = broken.error, wire.RequestFault
	case !t.conn.answered && wire.RefusesHandshake(cause):
		result.Delivery = wire.Nothing
	default:
		result.Stale = t.reused && !t.answered && t.exchange.Cause() == nil
	}
	return result
}

// breakOff closes the connection because the request's body has failed.
func (t *transfer) breakOff(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended == nil {
		t.bodyErr = err
		t.conn.Abort()
	}
}

// end gives up the connection: to the pool after io.EOF, if all is in order, and
// otherwise by closing it. The first call counts. It returns err, or what caused it.
func (t *transfer) end(err error) error {
	t.mu.Lock()
	if t.ended != nil {
		defer t.mu.Unlock()
		return t.ended
	}
	aborted, whole := t.attachment.Detach(), eof.Is(err)
	keep := whole && t.reusable && aborted == nil && t.bodyErr == nil
	switch {
	case whole:
	case aborted != nil:
		err = aborted
	case t.bodyErr != nil:
		err = t.bodyErr
	}
	t.ended = err
	t.mu.Unlock()

	if t.upload != nil && aborted == nil && wire.UploadGoesOn(t.request, t.status, t.length, err) {
		wire.AfterUpload(t.request.Context(), t.upload.done, t.exchange.UploadTime, func() { t.release(keep) })
	} else {
		t.release(keep)
	}
	return err
}

// release stops the upload, and keeps or closes the connection.
func (t *transfer) release(keep bool) {
	if t.upload != nil && !t.upload.stop(keep) {
		keep = false
	}
	if keep && t.conn.drained() && t.client.pool.put(t.conn, t.login, t.idleLimit) {
		t.trace.putIdleConn()
	} else {
		t.conn.Abort()
	}
}

func (t *transfer) endedWith() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ended
}

// Read reads the response's body. Once that has ended, the connection may belong to
// another request, and is never touched again.
func (t *transfer) Read(p []byte) (int, error) {
	if err := t.endedWith(); err != nil {
		return 0, err
	}
	n, err := t.body.Read(p)
	t.remaining -= int64(n)
	if err != nil {
		err = t.end(err)
	}
	return n, err
}

// Buffered implements [wire.BufferedBody].
func (t *transfer) Buffered() bool {
	return t.endedWith() != nil || t.remaining >= 0 && int64(t.conn.in.Buffered()) >= t.remaining
}

// Close may be called during a Read.
func (t *transfer) Close() error {
	_ = t.end(http.ErrBodyReadAfterClose)
	return nil
}
