package nethttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// A stream is one exchange's passage through a RoundTripper, and then its response's body.
type stream struct {
	exchange   *wire.Exchange
	attachment wire.Attachment
	caller     context.Context
	ctx        context.Context // ends with caller, and when the exchange is aborted or over
	cancel     context.CancelFunc
	conn       *conn // nil unless the stream has a place on one of our own connections

	request http.Request // here to share the stream's allocation
	trace   httptrace.ClientTrace
	wrote   atomic.Bool   // net/http has tried to write the headers
	id      atomic.Uint32 // on conn; 0 until then
	upload  *watchedBody  // nil if the request has no body

	// These are set with the response.
	body   io.ReadCloser
	status int
	length int64
	atEnd  bool // used only by Read

	ending sync.Once
	cause  error // why the exchange was aborted, once it has ended
}

// newStream fails if the exchange has been aborted already. Otherwise end must follow.
func newStream(x *wire.Exchange) (s *stream, err error) {
	s = &stream{exchange: x, caller: x.Request.Context()}
	s.ctx, s.cancel = context.WithCancel(s.caller)
	// s.ctx ends with the request's context, so the exchange need not watch that.
	if s.attachment, err = x.AttachUnwatched(wire.AbortFunc(s.cancel)); err != nil {
		s.cancel()
	}
	return s, err
}

// roundTrip returns a response whose body ends the stream. After an error, the request's
// body is closed and the stream is still open.
func (s *stream) roundTrip(via http.RoundTripper, copyHeader bool) (*http.Response, error) {
	r, out := s.exchange.Request, &s.request
	s.trace.WroteHeaders = s.wroteHeaders
	if interim := s.exchange.Interim; interim != nil {
		queue := &interimQueue{handler: interim}
		defer queue.close()
		s.trace.Got1xxResponse = queue.add
	}
	*out = *r.WithContext(httptrace.WithClientTrace(s.ctx, &s.trace))
	if copyHeader { // after an abort, net/http returns while another goroutine may still read it
		out.Header = r.Header.Clone()
	}
	if out.Header == nil {
		out.Header = http.Header{}
	}
	if wire.HasBody(r) {
		s.upload = &watchedBody{ReadCloser: r.Body, ended: make(chan struct{})}
		out.Body, s.trace.WroteRequest = s.upload, s.upload.wrote
	}
	response, err := via.RoundTrip(out)
	if err == nil {
		err = checkResponse(response)
	}
	if err != nil {
		s.upload.close() // net/http leaves it open if it refuses the request
		return nil, err
	}
	response.Request = r
	s.status, s.length = response.StatusCode, response.ContentLength
	switch {
	case s.status == http.StatusSwitchingProtocols: // the connection is now the caller's
		_ = s.end(io.EOF)
	case response.Body == nil, response.Body == http.NoBody,
		r.Method == http.MethodHead, s.status == http.StatusNotModified: // net/http takes their Content-Length for a body that is missing
		s.body, response.Body = response.Body, http.NoBody
		_ = s.end(io.EOF)
	default:
		s.body, response.Body = response.Body, s
		// A backend so near that its answer comes before wroteHeaders needs no large window.
		if id := s.id.Load(); id != 0 && s.mayNeedLargeWindow() {
			s.conn.socket.windows.follow(id)
		}
	}
	return response, nil
}

// wroteHeaders runs under net/http's lock for writing, so no other stream's have followed.
func (s *stream) wroteHeaders() {
	if s.wrote.Store(true); s.conn != nil {
		s.id.Store(s.conn.socket.windows.lastHeaders)
	}
}

// mayNeedLargeWindow is false until there is a response.
func (s *stream) mayNeedLargeWindow() bool {
	return s.conn != nil && (s.length < 0 || s.length > minWindow)
}

func checkResponse(r *http.Response) error {
	if r == nil {
		return errors.New("the RoundTripper returned neither a response nor an error")
	}
	if _, tunnel := r.Body.(io.Writer); r.StatusCode >= http.StatusOK && r.StatusCode <= 999 || r.StatusCode == http.StatusSwitchingProtocols && tunnel {
		return nil
	}
	if r.Body != nil {
		r.Body.Close()
	}
	return fmt.Errorf("invalid status %d", r.StatusCode)
}

// end gives up what the stream holds. It returns err, or what caused it.
func (s *stream) end(err error) error {
	s.ending.Do(func() {
		s.cause = cmp.Or(s.attachment.Detach(), wire.AsFailure(context.Cause(s.caller)))
		if s.upload != nil && s.cause == nil && wire.UploadGoesOn(&s.request, s.status, s.length, err) {
			wire.AfterUpload(s.caller, s.upload.ended, s.exchange.UploadTime, s.release)
		} else {
			s.release()
		}
	})
	if s.cause != nil && !eof.Is(err) {
		return s.cause
	}
	return err
}

func (s *stream) release() {
	s.cancel() // or Close would wait until the reset has been written, even to a dead connection
	if s.body != nil {
		s.body.Close()
	}
	s.upload.close()
	if s.mayNeedLargeWindow() {
		s.conn.socket.windows.forget(s.id.Load())
	}
	if s.conn != nil {
		s.conn.pool.release(s.conn)
	}
}

func (s *stream) Read(p []byte) (int, error) {
	if s.atEnd {
		return 0, io.EOF
	}
	n, err := s.body.Read(p)
	if err != nil {
		s.atEnd, err = eof.Is(err), s.end(err)
	}
	return n, err
}

func (s *stream) Close() error {
	_ = s.end(http.ErrBodyReadAfterClose)
	return nil
}

// A watchedBody shows when net/http has finished sending a request's body. Over HTTP/2
// it closes the body only when the response has ended too.
type watchedBody struct {
	io.ReadCloser
	ended           chan struct{}
	ending, closing sync.Once
}

func (b *watchedBody) wrote(httptrace.WroteRequestInfo) { b.end() }
func (b *watchedBody) end()                             { b.ending.Do(func() { close(b.ended) }) }

func (b *watchedBody) Close() (err error) {
	defer b.end()
	b.closing.Do(func() { err = b.ReadCloser.Close() })
	return err
}

// close accepts nil.
func (b *watchedBody) close() {
	if b != nil {
		_ = b.Close()
	}
}
