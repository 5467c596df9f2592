// A proxy whose traces show each attempt, so that a retry can be seen.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/rotaotel"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// In your program, use trace.WithBatcher and your exporter, such as otlptracehttp.
	spans := tracetest.NewSpanRecorder()
	telemetry := rotaotel.Config{TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans))}

	backends, err := rotahttp.Backends(standIns()...)
	if err != nil {
		return err
	}
	transport, err := rotahttp.NewTransport(backends, rotahttp.Config{WrapAttempt: rotaotel.WrapAttempt(telemetry)})
	if err != nil {
		return err
	}
	defer transport.Close()
	handler := rotaotel.Handler(rotahttp.NewProxy(transport, rotahttp.HandlerConfig{}), telemetry)

	// In your program:
	//	server := &http.Server{Addr: ":8080", Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	//	return server.ListenAndServe()
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	for _, span := range spans.Ended() {
		for _, attribute := range span.Attributes() {
			if attribute.Key == "http.response.status_code" {
				fmt.Println(span.SpanKind(), "span with status", attribute.Value.AsInt64())
			}
		}
	}
	return nil
}

// standIns plays two of your servers. Whichever gets the first request fails it.
func standIns() []string {
	var requests atomic.Int64
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return []string{httptest.NewServer(handler).URL, httptest.NewServer(handler).URL}
}
