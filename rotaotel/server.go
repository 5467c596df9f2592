package rotaotel

import (
	"bufio"
	"cmp"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Handler gives each request a server span, which continues the client's trace, and a
// value in the histogram http.server.request.duration. Put it around rotahttp.NewProxy.
func Handler(next http.Handler, cfg Config) http.Handler {
	tools := cfg.instruments("server")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, scheme := time.Now(), "http"
		if r.TLS != nil {
			scheme = "https"
		}
		name, method := methodOf(r)
		common := []attribute.KeyValue{method, attribute.String("url.scheme", scheme)}
		ctx, span := tools.tracer.Start(tools.propagator.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), name,
			trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(common...),
			trace.WithAttributes(append(endpoint("server", r.Host, scheme), attribute.String("url.path", r.URL.EscapedPath()))...))

		writer, returned := &statusWriter{ResponseWriter: w}, false
		defer func() {
			status := cmp.Or(writer.status, http.StatusOK)
			result := []attribute.KeyValue{statusCode(status)}
			switch {
			case ctx.Err() != nil: // the client hung up
			case !returned: // as the proxy does when a response breaks off
				result = append(result, errorType("aborted"))
				span.SetStatus(codes.Error, "the response was aborted")
			case status >= http.StatusInternalServerError:
				result = append(result, errorType(strconv.Itoa(status)))
				span.SetStatus(codes.Error, "")
			}
			span.SetAttributes(result...)
			tools.duration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(append(common, result...)...))
			span.End()
		}()
		next.ServeHTTP(writer, r.WithContext(ctx))
		returned = true
	})
}

// A statusWriter notes the final status, and keeps streams and tunnels working.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w *statusWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.status = cmp.Or(w.status, http.StatusSwitchingProtocols)
	}
	return conn, buffered, err
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
