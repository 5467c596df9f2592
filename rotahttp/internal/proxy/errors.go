package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/requeststats"
	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/upstream"
)

var (
	errLoop   = fmt.Errorf("the request has passed this proxy %d times; a backend leads back to it", maxPasses)
	errTarget = errors.New("the request's target is neither a path nor a URL with a host")
	errMethod = errors.New("the proxy does not answer this method itself")

	errClientNotReading = errors.New("the client stopped taking the response")
)

// A bodyError means that the request's body could not be read, which is no fault of a backend.
type bodyError struct{ cause error }

func (e bodyError) Error() string { return "reading the request's body: " + e.cause.Error() }
func (e bodyError) Unwrap() error { return e.cause }

func (e bodyError) status() int {
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](e.cause); {
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case errors.Is(e.cause, os.ErrDeadlineExceeded): // the server's ReadTimeout
		return http.StatusRequestTimeout
	default:
		return http.StatusBadRequest
	}
}

// blameBody takes the error of a request that got no response, and replaces it if the body was the cause.
func (c *clientSide) blameBody(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok { // the limit may be Rewrite's
		return bodyError{tooLarge}
	}
	if cause := c.readError(); cause != nil {
		return bodyError{cause}
	}
	return err
}

// fail answers with one of the proxy's own errors.
func (p *proxy) fail(state *requestState, c *clientSide, err error) {
	status := ErrorStatus(err)
	p.log(state, "request failed", status, err)
	if state.writer.status != 0 {
		return // the connection has become a tunnel
	}
	c.beginFinal()
	if errors.Is(err, errMethod) {
		c.writer.Header().Set("Allow", "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS")
		c.closeAfterResponse() // the bytes that follow a CONNECT are not a request
	}
	defer c.limitLastWrite()
	switch {
	case grpchttp.IsNative(c.request.Header):
		c.writer.Header().Set("Content-Type", grpchttp.ContentType)
		grpchttp.SetStatus(c.writer.Header(), "", status, state.id)
		c.writer.WriteHeader(http.StatusOK)
		state.writer.status = status // for the access log
	case p.cfg.ErrorHandler != nil:
		p.cfg.ErrorHandler(c.writer, c.request.WithContext(state), err)
		state.writer.end(status)
	default:
		http.Error(c.writer, fmt.Sprintf("%d %s\nRequest ID: %s", status, http.StatusText(status), state.id), status)
	}
	if state.clientGone() {
		state.writer.status = requeststats.StatusClientGone
	}
}

// ErrorStatus returns the status with which the proxy answers an error.
func ErrorStatus(err error) int {
	switch body, ofBody := errors.AsType[bodyError](err); {
	case ofBody:
		return body.status()
	case errors.Is(err, rota.ErrNoNodes), errors.Is(err, upstream.ErrFull), errors.Is(err, upstream.ErrClosed), exhausted.Is(err):
		return http.StatusServiceUnavailable
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return http.StatusGatewayTimeout
	case errors.Is(err, send.ErrClientStalled):
		return http.StatusRequestTimeout
	case errors.Is(err, errTarget):
		return http.StatusBadRequest
	case errors.Is(err, errLoop):
		return http.StatusLoopDetected
	case errors.Is(err, errMethod):
		return http.StatusMethodNotAllowed
	default:
		return http.StatusBadGateway
	}
}

func (state *requestState) clientGone() bool { return errors.Is(state.Err(), context.Canceled) }

func (p *proxy) log(state *requestState, message string, status int, err error) {
	level := slog.LevelWarn
	shed := errors.Is(err, upstream.ErrShed)
	if shed && p.shedWarning.due() {
		p.cfg.Logger.WarnContext(state, "shedding requests, because the backends are overloaded", "error", err)
	}
	hungUp := state.clientGone() && !errors.Is(err, errClientNotReading) // the server ends the context after a failed write too
	if shed || hungUp || errors.Is(err, errMethod) || errors.Is(err, errTarget) {
		level = slog.LevelDebug
	}
	p.cfg.Logger.Log(state, level, message, "id", state.id, "status", status, "error", redact.Error(err))
}

// A rareWarning is due at most once a minute. A line for each refusal would add to an
// overload, and bury the other lines.
type rareWarning struct{ last atomic.Pointer[time.Time] }

func (w *rareWarning) due() bool {
	last := w.last.Load()
	return (last == nil || time.Since(*last) >= time.Minute) && w.last.CompareAndSwap(last, new(time.Now()))
}
