package rotaotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/internal/protocol/grpcstatus"
	"github.com/rota/rota/rotahttp"
)

// WrapAttempt returns a value for rotahttp.Config.WrapAttempt. Each attempt gets a
// client span and a value in the histogram http.client.request.duration. They end when
// the response begins, or when a gRPC call ends. No query is recorded, since it may hold a secret.
//
// The span's server.address is the Host header. The histogram's is the backend, because
// a proxy's clients can send any number of hosts.
func WrapAttempt(cfg Config) func(http.RoundTripper) http.RoundTripper {
	tools := cfg.instruments("client")
	return func(next http.RoundTripper) http.RoundTripper { return &client{tools, next} }
}

type client struct {
	instruments
	next http.RoundTripper
}

func (c *client) RoundTrip(r *http.Request) (*http.Response, error) {
	name, common, spanOnly := c.methods.of(r)
	ctx, m := c.start(r.Context(), name, trace.SpanKindClient, common, append(spanOnly, attemptAttributes(r)...))
	m.common = append(m.common, backendOf(r)...)

	r = r.WithContext(ctx) // its headers are the attempt's own already
	c.propagator.Inject(ctx, propagation.HeaderCarrier(r.Header))
	response, err := c.next.RoundTrip(r)
	if err != nil {
		m.end(ctx, result{}.withError(ctx, err))
		return response, err
	}

	head := result{attributes: []attribute.KeyValue{statusCode(response.StatusCode), protocolVersion(response.ProtoMajor, response.ProtoMinor)}}
	if response.StatusCode >= http.StatusBadRequest {
		head.errorType = strconv.Itoa(response.StatusCode)
	}
	if response.StatusCode == http.StatusOK && isGRPC(r.Header) {
		code, found := grpcstatus.In(response.Header)
		if !found && isGRPC(response.Header) && response.Body != nil && response.Body != http.NoBody {
			response.Body = &grpcBody{ReadCloser: response.Body, ctx: ctx, response: response, reader: newGRPCReader(response.Header), measurement: m, head: head}
			return response, nil
		}
		head = head.withGRPCStatus(code, http.StatusBadRequest)
	}
	m.end(ctx, head)
	return response, nil
}

// backendOf returns server.address and server.port for an attempt's backend.
func backendOf(r *http.Request) []attribute.KeyValue {
	if path := socketOf(r); path != "" {
		return []attribute.KeyValue{text("server.address", path)}
	}
	return endpoint("server", r.URL.Host, r.URL.Scheme)
}

// backendPeer is peer for an attempt's backend.
func backendPeer(r *http.Request) []attribute.KeyValue {
	if path := socketOf(r); path != "" {
		return []attribute.KeyValue{text("network.peer.address", path)}
	}
	return peer(r.URL.Host, r.URL.Scheme)
}

// socketOf returns the path of an attempt's unix socket, or "". The URL of every socket says
// localhost, so the path comes from the member's ID, unless the user has chosen another ID.
func socketOf(r *http.Request) string {
	if r.URL.Host == "localhost" {
		attempt, _ := rotahttp.AttemptOf(r.Context())
		if id, err := url.Parse(attempt.Member); err == nil && id.Scheme == "unix" {
			return id.Path
		}
	}
	return ""
}

// attemptAttributes are those that a span has and a metric must not.
func attemptAttributes(r *http.Request) []attribute.KeyValue {
	host := cmp.Or(r.Host, r.URL.Host)
	full := url.URL{Scheme: r.URL.Scheme, Host: host, Path: r.URL.Path, RawPath: r.URL.RawPath}
	attributes := append(endpoint("server", host, r.URL.Scheme), backendPeer(r)...)
	attributes = append(attributes, text("url.full", full.String()))
	attempt, ok := rotahttp.AttemptOf(r.Context())
	if ok {
		attributes = append(attributes, text("rota.member", redact.URL(attempt.Member)))
	}
	if attempt.Number > 1 {
		attributes = append(attributes, attribute.Int("http.request.resend_count", attempt.Number-1))
	}
	if attempt.Hedge {
		attributes = append(attributes, attribute.Bool("rota.hedge", true))
	}
	return attributes
}

// withError adds why an attempt broke off. It asks the context too, since the error may be
// whatever cause the caller has given to that.
func (r result) withError(ctx context.Context, err error) result {
	network, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		r.errorType, r.description = "timeout", context.Cause(ctx).Error()
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded), network != nil && network.Timeout():
		r.errorType, r.description = "timeout", err.Error()
	case ctx.Err() != nil, errors.Is(err, context.Canceled): // by the caller, or because another attempt won
	default:
		r.description = err.Error()
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		r.errorType = fmt.Sprintf("%T", err)
	}
	return r
}
