package rotaotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rota/rota/rotahttp"
)

// WrapAttempt returns a value for rotahttp.Config.WrapAttempt. Each attempt gets a
// client span, which ends when its response begins, and a value in the histogram
// http.client.request.duration. No query is recorded, since it may hold a secret.
func WrapAttempt(cfg Config) func(http.RoundTripper) http.RoundTripper {
	tools := cfg.instruments("client")
	return func(next http.RoundTripper) http.RoundTripper { return &client{tools, next} }
}

type client struct {
	instruments
	next http.RoundTripper
}

func (c *client) RoundTrip(r *http.Request) (*http.Response, error) {
	began, host := time.Now(), cmp.Or(r.Host, r.URL.Host)
	name, method := methodOf(r)
	common := append(endpoint("server", host, r.URL.Scheme), method)
	ctx, span := c.tracer.Start(r.Context(), name, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(common...), trace.WithAttributes(attemptAttributes(r, host)...))
	defer span.End()

	r = r.WithContext(ctx) // its headers are the attempt's own already
	c.propagator.Inject(ctx, propagation.HeaderCarrier(r.Header))
	response, err := c.next.RoundTrip(r)

	var result []attribute.KeyValue
	switch {
	case errors.Is(err, context.Canceled): // by the caller, or because another attempt won
	case err != nil:
		result = append(result, errorType(kindOf(err)))
		span.SetStatus(codes.Error, err.Error())
	case response.StatusCode >= http.StatusBadRequest:
		result = append(result, statusCode(response.StatusCode), errorType(strconv.Itoa(response.StatusCode)))
		span.SetStatus(codes.Error, "")
	default:
		result = append(result, statusCode(response.StatusCode))
	}
	span.SetAttributes(result...)
	c.duration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(append(common, result...)...))
	return response, err
}

// attemptAttributes are those that a span has and a metric must not.
func attemptAttributes(r *http.Request, host string) []attribute.KeyValue {
	full := url.URL{Scheme: r.URL.Scheme, Host: host, Path: r.URL.Path, RawPath: r.URL.RawPath}
	attributes := append(endpoint("network.peer", r.URL.Host, r.URL.Scheme), attribute.String("url.full", full.String()))
	attempt, ok := rotahttp.AttemptOf(r.Context())
	if ok {
		attributes = append(attributes, attribute.String("rota.member", attempt.Member))
	}
	if attempt.Number > 1 {
		attributes = append(attributes, attribute.Int("http.request.resend_count", attempt.Number-1))
	}
	if attempt.Hedge {
		attributes = append(attributes, attribute.Bool("rota.hedge", true))
	}
	return attributes
}

// kindOf returns one of a few names, as a metric's attribute must.
func kindOf(err error) string {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return "timeout"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%T", err)
}
