package proxy

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/rota/rota/internal/protocol/grpcstatus"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/requeststats"
	"github.com/rota/rota/rotahttp/internal/send"
)

// A requestState is one request and its response, as a handler sees them.
// It is the request's context too, which saves an allocation.
type requestState struct {
	context.Context
	id              string
	peer, client    netip.Addr // they differ behind a trusted proxy
	backend         string     // the host that answered, if this is a proxy
	tried           string     // the hosts of all attempts, unless that is only backend
	attempts        int        // on backends
	hedged, rescued bool
	writer          writer

	grpcEnd send.GRPCEnd // zero unless a backend has answered
}

type stateKey struct{}

func (state *requestState) Value(key any) any {
	if key == (stateKey{}) {
		return state
	}
	return state.Context.Value(key)
}

func stateOf(ctx context.Context) *requestState {
	state, _ := ctx.Value(stateKey{}).(*requestState)
	return state
}

// newHandler returns a handler that gives each request its ID and its line in the access log, and calls serve.
func newHandler(cfg Config, serve func(*requestState, *http.Request)) http.Handler {
	ids := newIDSource(cfg)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		state := &requestState{Context: r.Context(), id: ids.idFor(r), peer: peerOf(r)}
		state.client = trustedProxies(cfg.TrustedProxies).client(state.peer, r.Header)
		state.writer = writer{ResponseWriter: w, id: [1]string{state.id}}
		if cfg.AccessLog != nil {
			defer state.log(cfg.AccessLog, r, time.Now()) // also if a broken response panics
		}
		serve(state, r)
		state.writer.begin(http.StatusOK)
	})
}

func (state *requestState) log(to *slog.Logger, r *http.Request, began time.Time) {
	code, isCall := state.grpcCode(r)
	if isCall && state.writer.status == http.StatusOK {
		state.writer.status = code.HTTPStatus()
	}
	attrs := append(make([]slog.Attr, 0, 11),
		slog.String("id", state.id), slog.String("client", state.client.String()),
		slog.String("method", r.Method), slog.String("path", r.URL.EscapedPath()),
		slog.Int("status", state.writer.status), slog.Int64("bytes", state.writer.bytes),
		slog.Duration("duration", time.Since(began)), slog.String("backend", state.backend))
	if state.attempts > 0 {
		attrs = append(attrs, slog.Int("attempts", state.attempts))
	}
	if isCall {
		attrs = append(attrs, slog.String("grpc_status", code.String()))
	}
	if state.hedged {
		attrs = append(attrs, slog.Bool("hedged", true))
	}
	if state.rescued {
		attrs = append(attrs, slog.Bool("rescued", true))
	}
	if state.tried != "" {
		attrs = append(attrs, slog.String("tried", state.tried))
	}
	to.LogAttrs(state, slog.LevelInfo, "request", attrs...)
}

// grpcCode returns how a finished request has ended, if it is a gRPC call and that is known.
func (state *requestState) grpcCode(r *http.Request) (code grpcstatus.Code, known bool) {
	if grpchttp.KindOf(r.Header) == grpchttp.None {
		return 0, false
	}
	if code, known = state.grpcEnd.Code(); known {
		return code, true
	}
	code, known = grpcstatus.In(state.writer.Header())
	if state.writer.status == requeststats.StatusClientGone && code != grpcstatus.DeadlineExceeded {
		return grpcstatus.Canceled, true
	}
	missing := grpchttp.IsNative(r.Header) || !grpchttp.MayHideStatus(state.writer.Header(), state.writer.bytes > 0)
	return code, known || state.writer.status == http.StatusOK && missing
}

// A writer adds the request ID as the final response begins. Any sooner, and a
// 1xx would carry it, or a backend that echoes it would double it.
type writer struct {
	http.ResponseWriter
	id     [1]string
	status int // 0 until then
	bytes  int64
}

func (w *writer) begin(status int) {
	if w.status == 0 {
		w.status = status
		w.Header()[idHeader] = w.id[:]
	}
}

// end sends a status unless one has been sent, so that a failure cannot pass for a 200.
func (w *writer) end(status int) {
	if w.status == 0 {
		w.WriteHeader(status)
	}
}

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	n, err := w.ResponseWriter.Write(p)
	w.bytes += int64(n)
	return n, err
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	if w.begin(http.StatusOK); !canFlush(w.ResponseWriter) {
		return http.ErrNotSupported
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.begin(http.StatusSwitchingProtocols)
	}
	return conn, buffered, err
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
