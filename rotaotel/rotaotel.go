// Package rotaotel adds OpenTelemetry spans and duration histograms to package
// rotahttp, following the semantic conventions for HTTP.
//
// [WrapAttempt] gives each attempt a client span and a traceparent of its own.
// [Handler] gives each request to a proxy the server span that is their parent.
//
// The attribute error.type is an HTTP status, the name of a gRPC status, "timeout",
// "panic", "aborted" for a response that broke off, or the Go type of an error.
// A method that HTTP does not define is recorded as _OTHER, unless the variable
// OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS lists the methods to keep.
package rotaotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rota/rota/internal/base/redact"
)

// Config says where telemetry goes. The zero Config uses the global providers.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// Propagator writes and reads the trace headers. Nil means W3C trace context and baggage.
	Propagator propagation.TextMapPropagator
}

const scope = "github.com/rota/rota/rotaotel"

// instruments are what one side, client or server, records with.
type instruments struct {
	tracer     trace.Tracer
	duration   metric.Float64Histogram
	propagator propagation.TextMapPropagator
	methods    methods
}

func (c Config) instruments(side string) instruments {
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	if c.Propagator == nil { // the global one does nothing until it is set
		c.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	duration, err := c.MeterProvider.Meter(scope).Float64Histogram("http."+side+".request.duration",
		metric.WithUnit("s"), metric.WithDescription("Duration of HTTP "+side+" requests."),
		metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10))
	if err != nil {
		otel.Handle(err) // the instrument works all the same
	}
	return instruments{c.TracerProvider.Tracer(scope), duration, c.Propagator, knownMethods()}
}

// A result is how a request has ended.
type result struct {
	attributes  []attribute.KeyValue // for both the span and the histogram
	errorType   string               // "" unless it has failed; one of a few values
	description string               // of the error, where the attributes do not tell it
}

// A measurement is a span and a value of the histogram, which end together.
type measurement struct {
	trace.Span
	began    time.Time
	duration metric.Float64Histogram
	common   []attribute.KeyValue // for both
}

// start also takes the attributes that have too many values for a metric.
func (i instruments) start(ctx context.Context, name string, kind trace.SpanKind, common, spanOnly []attribute.KeyValue) (context.Context, measurement) {
	began := time.Now()
	ctx, span := i.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithAttributes(common...), trace.WithAttributes(spanOnly...))
	return ctx, measurement{span, began, i.duration, common}
}

func (m measurement) end(ctx context.Context, r result) {
	if r.errorType != "" {
		r.attributes = append(r.attributes, attribute.String("error.type", r.errorType))
		m.SetStatus(codes.Error, validText(redact.Text(r.description)))
	}
	m.SetAttributes(r.attributes...)
	m.duration.Record(ctx, time.Since(m.began).Seconds(), metric.WithAttributes(append(r.attributes, m.common...)...))
	m.End()
}
