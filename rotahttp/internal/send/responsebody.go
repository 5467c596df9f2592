package send

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/internal/protocol/grpcstatus"
	"github.com/rota/rota/internal/protocol/grpcweb"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

// handOver returns the attempt's response, arranged so that the end of its body
// ends the lease.
func (a *attempt) handOver() *http.Response {
	c, r, b := a.call, a.response, &a.body
	c.shared.open.enter()
	if r.Body == http.NoBody {
		a.end(a.outcome)
		return r
	}
	if a.outcome == upstream.Success {
		a.lease.Responded()
	} else {
		a.lease.Exempt() // a failed response must not make a probing backend healthy
	}
	b.attempt, b.body = a, r.Body
	if kind := grpchttp.KindOf(r.Header); a.statusFollows && kind != grpchttp.Native {
		b.frames = &grpcweb.Scanner{Base64: kind == grpchttp.WebText}
		a.statusFollows = r.Header["Content-Encoding"] == nil
	}
	if b.buffered, b.sized = wire.IsBuffered(r.Body), r.ContentLength > 0; !b.buffered {
		b.began = time.Now()
		if b.limit = c.settings.bodyTimeout(r); b.limit > 0 && !c.longPoll {
			b.silence = time.AfterFunc(b.limit, func() { a.exchange.Abort(errBodyTimeout) })
			b.silence.Stop()
		}
	}
	r.Body = b
	if conn, ok := b.body.(io.ReadWriteCloser); ok && r.StatusCode == http.StatusSwitchingProtocols {
		r.Body = &tunnel{b, conn, context.AfterFunc(c.shared.open.tunnels, func() { _ = b.Close() })}
		// ReverseProxy, known by this hook, forgets to close a tunnel that it cannot
		// set up. Other callers may keep theirs after the context has ended.
		ctx := c.request.Context()
		if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.Got1xxResponse != nil && ctx.Value(http.ServerContextKey) != nil {
			t := r.Body
			context.AfterFunc(ctx, func() { _ = t.Close() })
		}
	}
	return r
}

// end follows the end of the response. An upload may go on after an early success, and its backend
// is then still in use, for a drain too.
func (a *attempt) end(outcome upstream.Outcome) {
	open, uploadEnded := &a.call.shared.open, a.upload.whenClosed()
	if uploadEnded == nil {
		a.lease.Done(outcome)
		open.leave()
		return
	}
	if outcome == upstream.Success && a.response.StatusCode < http.StatusMultipleChoices && a.call.grpc == grpchttp.None && a.upload.unfinished() {
		a.lease.Responded()
	} else {
		a.lease.Done(outcome)
	}
	go func() {
		<-uploadEnded
		a.lease.Done(outcome)
		open.leave()
	}()
}

// A responseBody ends its lease, and times who kept whom waiting.
type responseBody struct {
	attempt  *attempt
	body     io.ReadCloser
	buffered bool // it cannot block, so nothing is timed
	sized    bool
	silence  *time.Timer   // runs during a Read; nil if there is no limit
	limit    time.Duration // of silence
	began    time.Time
	frames   *grpcweb.Scanner // nil unless the body is gRPC-Web

	// These are atomic, because Close may come during a Read.
	ended, reading atomic.Bool
	turnStart      atomic.Int64  // of the current Read, or of the gap after the last, since began
	callerPause    atomic.Int64  // the sum of the gaps
	grpcEnd        atomic.Uint32 // see grpcAwaited
}

func (b *responseBody) Read(p []byte) (int, error) {
	a := b.attempt
	b.setReading(true)
	n, err := b.body.Read(p)
	if a.call.settings.Loads != nil && eof.Is(err) && !b.ended.Load() {
		a.call.settings.Loads.Read(a.lease, a.response.Trailer)
	}
	switch {
	case a.statusFollows && b.sawGRPCStatus(p[:n], eof.Is(err)):
	case err == nil:
	case eof.Is(err):
		b.endGRPC(grpcstatus.OK) // any status was in a form that cannot be read
		b.end(a.outcome)
	case errors.Is(err, errBodyTimeout) && a.outcome == upstream.Success && a.call.shortBodyTimeout(a.response):
		b.endGRPC(grpcstatus.Unavailable)
		b.end(upstream.Canceled)
	case errors.Is(err, errBodyTimeout):
		b.endGRPC(grpcstatus.Unavailable)
		a.lease.SetError(err)
		b.end(upstream.Failure)
	default:
		b.cutShort(a.call.callerGone() || a.upload.broken(), err)
	}
	b.setReading(false)
	return n, err
}

// sawGRPCStatus ends the lease if a read has brought a gRPC call's status, or shown that
// there is none.
func (b *responseBody) sawGRPCStatus(read []byte, atEnd bool) bool {
	if b.frames != nil {
		b.frames.Scan(read)
		if fields, known := b.frames.Trailer(); fields != nil {
			b.attempt.call.settings.Loads.Read(b.attempt.lease, fields)
			b.endWithStatus(fields)
			return true
		} else if !known {
			return false
		}
	}
	if atEnd {
		b.endWithStatus(b.attempt.response.Trailer)
	}
	return atEnd
}

// endWithStatus takes the fields that hold the call's status.
func (b *responseBody) endWithStatus(fields http.Header) {
	code, _ := grpcstatus.In(fields)
	b.endGRPC(code)
	outcome := grpchttp.Outcome(fields)
	if outcome != upstream.Success {
		b.attempt.lease.SetError(grpchttp.Cause(fields))
	}
	b.end(outcome)
}

// end ends the request. The first call counts.
func (b *responseBody) end(outcome upstream.Outcome) {
	if !b.ended.Swap(true) {
		b.attempt.end(outcome)
	}
}

func (b *responseBody) setReading(reading bool) {
	if b.buffered {
		return
	}
	now := int64(time.Since(b.began))
	if before := b.turnStart.Swap(now); reading {
		b.callerPause.Add(now - before)
	}
	b.reading.Store(reading)
	switch {
	case b.silence == nil:
	case reading:
		b.silence.Reset(b.limit)
	default:
		b.silence.Stop()
	}
}

func (b *responseBody) cutShort(callerGone bool, err error) {
	if b.ended.Load() {
		return
	}
	a := b.attempt
	b.endGRPC(b.cutShortCode(callerGone))
	outcome := classifyCutShort(a.outcome, bodyFacts{
		callerGone: callerGone,
		callerSlow: time.Duration(b.callerPause.Load()) >= wire.LongPause || a.upload.unfinished() && a.timer.waitingForClient(),
		stalled:    b.sized && b.reading.Load() && time.Since(b.began)-time.Duration(b.turnStart.Load()) >= wire.LongPause,
	})
	switch {
	case outcome == a.outcome: // the head has said why, if it is a failure
	case callerGone:
		a.lease.SetError(errBodyStalled)
	default:
		a.lease.SetError(fmt.Errorf("%w: %w", errBodyBrokeOff, err))
	}
	b.end(outcome)
}

// Buffered implements [wire.BufferedBody].
func (b *responseBody) Buffered() bool { return b.buffered }

func (b *responseBody) Close() error {
	b.cutShort(true, nil) // first, so that a Read which this interrupts does not blame the backend
	return b.body.Close()
}

// A tunnel is the body of a 101. It is in flight until it is closed, and how it
// ends says nothing about the backend. Like every body, it is handed out as a pointer:
// callers such as Caddy use it as a map key.
type tunnel struct {
	*responseBody
	conn           io.ReadWriteCloser
	ignoreShutdown func() bool
}

func (t *tunnel) Close() error {
	t.ignoreShutdown()
	return t.responseBody.Close()
}

func (t *tunnel) Read(p []byte) (int, error)  { return t.conn.Read(p) }
func (t *tunnel) Write(p []byte) (int, error) { return t.conn.Write(p) }
func (t *tunnel) CloseWrite() error           { return wire.CloseWrite(t.conn) }
