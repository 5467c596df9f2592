package rotaotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rota/rota/internal/protocol/grpcstatus"
	"github.com/rota/rota/rotahttp"
)

// Handler gives each request a server span, which continues the client's trace, and a
// value in the histogram http.server.request.duration. Put it around rotahttp.NewProxy.
//
// http.route is the pattern of an [http.ServeMux] that is outside the handler, or directly
// inside it. A client that hangs up before its answer is recorded as 499, as in the access log.
func Handler(next http.Handler, cfg Config) http.Handler {
	tools := cfg.instruments("server")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme := "http"
		if r.TLS != nil {
			scheme = "https"
		}
		method, common, spanOnly := tools.methods.of(r)
		common = append(common, attribute.String("url.scheme", scheme), protocolVersion(r.ProtoMajor, r.ProtoMinor))
		name, route := method, routeOf(r)
		if route != "" { // a sampler sees only what is known at the start
			name, spanOnly = method+" "+route, append(spanOnly, attribute.String("http.route", route))
		}
		ctx, m := tools.start(tools.propagator.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), name,
			trace.SpanKindServer, common, append(spanOnly, requestAttributes(r, scheme)...))

		r = r.WithContext(ctx)
		writer, returned := &statusWriter{ResponseWriter: w, ctx: ctx, isGRPC: isGRPC(r.Header)}, false
		defer func() {
			panicked := recover()
			ended := writer.result(returned, panicked)
			if route = cmp.Or(routeOf(r), route); route != "" {
				m.SetName(method + " " + route)
				ended.attributes = append(ended.attributes, attribute.String("http.route", route))
			}
			if id := cmp.Or(rotahttp.RequestID(ctx), w.Header().Get("X-Request-Id")); id != "" {
				m.SetAttributes(text("rota.request_id", id))
			}
			m.end(ctx, ended)
			if panicked != nil {
				panic(panicked) // the stack still shows where it began
			}
		}()
		next.ServeHTTP(writer, r)
		returned = true
	})
}

// routeOf returns the path of a pattern such as "GET example.com/users/{id}", or "".
func routeOf(r *http.Request) string {
	// When ServeMux redirects a CONNECT, it gives the client's own path as the pattern.
	if start := strings.IndexByte(r.Pattern, '/'); start >= 0 && r.Method != http.MethodConnect {
		return r.Pattern[start:]
	}
	return ""
}

// requestAttributes are those that a span has and a metric must not.
func requestAttributes(r *http.Request, scheme string) []attribute.KeyValue {
	attributes := append(endpoint("server", r.Host, scheme), attribute.String("url.path", r.URL.EscapedPath()))
	// X-Forwarded-For is not read, since only the proxy knows whom to believe.
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		attributes = append(append(attributes, text("client.address", host)), peer(r.RemoteAddr, scheme)...)
	}
	if agent := r.UserAgent(); agent != "" {
		attributes = append(attributes, text("user_agent.original", agent))
	}
	return attributes
}

// result says how the handler has ended. It has either returned, panicked or ended its goroutine.
func (w *statusWriter) result(returned bool, panicked any) (r result) {
	err, _ := panicked.(error)
	crashed := panicked != nil && !errors.Is(err, http.ErrAbortHandler)
	if returned || w.clientGone() && !crashed {
		w.begin(http.StatusOK)
	}
	if w.status != 0 { // otherwise the client gets no response
		r.attributes = append(r.attributes, statusCode(w.status))
	}
	switch {
	case crashed:
		r.errorType, r.description = "panic", fmt.Sprint(panicked)
	case w.status >= http.StatusInternalServerError:
		r.errorType = strconv.Itoa(w.status)
	case returned && w.grpc != nil:
		return w.withGRPCStatus(r)
	case returned, w.clientGone():
	case errors.Is(w.ctx.Err(), context.DeadlineExceeded):
		r.errorType, r.description = "timeout", "the response was aborted"
	default: // as the proxy does when a response breaks off
		r.errorType, r.description = "aborted", "the response was aborted"
	}
	return r
}

func (w *statusWriter) withGRPCStatus(r result) result {
	code, found, readable := w.grpc.status(w.Header())
	switch {
	case w.clientGone() && (!found || code == grpcstatus.Unavailable): // the proxy's word for any stream that breaks off
		code = grpcstatus.Canceled
	case !readable:
		return r
	}
	return r.withGRPCStatus(code, http.StatusInternalServerError)
}
