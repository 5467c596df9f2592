// Package rotaotel adds OpenTelemetry spans and duration histograms to package
// rotahttp, following the semantic conventions for HTTP.
//
// [WrapAttempt] gives each attempt a client span and a traceparent of its own.
// [Handler] gives each request to a proxy the server span that is their parent.
package rotaotel

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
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
	return instruments{c.TracerProvider.Tracer(scope), duration, c.Propagator}
}

// methodOf returns a span's name and its method attribute. A client can make up any
// number of methods, so only the known ones are kept.
func methodOf(r *http.Request) (spanName string, method attribute.KeyValue) {
	const key = "http.request.method"
	switch name := cmp.Or(r.Method, http.MethodGet); name {
	case "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH", "QUERY":
		return name, attribute.String(key, name)
	}
	return "HTTP", attribute.String(key, "_OTHER")
}

// endpoint returns the attributes prefix.address and prefix.port.
func endpoint(prefix, host, scheme string) []attribute.KeyValue {
	u := url.URL{Host: host}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		if port = 80; scheme == "https" {
			port = 443
		}
	}
	return []attribute.KeyValue{attribute.String(prefix+".address", u.Hostname()), attribute.Int(prefix+".port", port)}
}

func statusCode(status int) attribute.KeyValue {
	return attribute.Int("http.response.status_code", status)
}

func errorType(text string) attribute.KeyValue { return attribute.String("error.type", text) }
