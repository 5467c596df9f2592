package rotahttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream"
)

// deliver returns the attempt's response, arranged so that the end of its body
// ends the attempt.
func (a *attempt) deliver() *http.Response {
	r, b := a.response, &a.delivered
	b.attempt, b.body = a, r.Body
	if r.Body == http.NoBody {
		b.finish(a.outcome)
		return r
	}
	if a.outcome == upstream.Success {
		a.lease.Responded()
	} else {
		a.lease.Exempt() // a failed response must not make a probing backend healthy
	}
	r.Body = b
	if conn, ok := b.body.(io.ReadWriteCloser); ok && r.StatusCode == http.StatusSwitchingProtocols {
		r.Body = tunnel{b, conn}
		// ReverseProxy, known by this hook, forgets to close a tunnel that it cannot
		// set up. Other callers may keep theirs after the context has ended.
		trace := httptrace.ContextClientTrace(a.caller)
		if trace != nil && trace.Got1xxResponse != nil && a.caller.Value(http.ServerContextKey) != nil {
			context.AfterFunc(a.caller, func() { _ = b.Close() })
		}
	}
	return r
}

// discard drops a response that a retry has made needless, if there is one. A
// short body is read first, which saves the connection.
func (a *attempt) discard() {
	if a == nil {
		return
	}
	a.slurp()
	a.release()
}

// slurp moves a short, prompt body into memory, and reports whether it was one.
func (a *attempt) slurp() bool {
	const limit = 16 << 10
	hurry := time.AfterFunc(10*time.Millisecond, func() { a.cancel(errFinished) })
	defer hurry.Stop()
	data, err := io.ReadAll(io.LimitReader(a.response.Body, limit))
	a.response.Body.Close()
	a.response.Body = io.NopCloser(bytes.NewReader(data))
	return err == nil && len(data) < limit
}

type responseBody struct {
	attempt  *attempt
	body     io.ReadCloser
	finished atomic.Bool
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err != nil {
		outcome := b.attempt.outcome
		if !errors.Is(err, io.EOF) && !b.attempt.abandoned() && !b.attempt.body.starved() {
			outcome = upstream.Failure
		}
		b.finish(outcome)
	}
	return n, err
}

func (b *responseBody) Close() error {
	// First, so that a Read which this interrupts does not blame the backend.
	first := b.finished.CompareAndSwap(false, true)
	err := b.body.Close()
	if first {
		b.attempt.lease.Done(b.attempt.outcome)
		b.attempt.release()
	}
	return err
}

func (b *responseBody) finish(outcome upstream.Outcome) {
	if b.finished.CompareAndSwap(false, true) {
		b.attempt.lease.Done(outcome)
		b.attempt.release()
	}
}

// A tunnel is the body of a 101. It is in flight until it is closed, and how it
// ends says nothing about the backend.
type tunnel struct {
	*responseBody
	conn io.ReadWriteCloser
}

func (t tunnel) Read(p []byte) (int, error)  { return t.conn.Read(p) }
func (t tunnel) Write(p []byte) (int, error) { return t.conn.Write(p) }

func (t tunnel) CloseWrite() error {
	if conn, ok := t.conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
