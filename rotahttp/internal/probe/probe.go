// Package probe has the active health checks for HTTP and gRPC backends.
package probe

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/rotahttp/internal/connect"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// A Prober makes checks. The hooks mean what HealthRequest and HealthResponse do in rotahttp.Config.
type Prober struct {
	Via   *connect.Connector
	Loads *loadreport.Reader // may be nil

	Request  func(*http.Request)                // may be nil
	Response func(*http.Response, []byte) error // nil passes a status below 400
}

// Path returns a check that sends a GET of the path.
func (p Prober) Path(path string) (func(context.Context, *url.URL) error, error) {
	target, err := url.ParseRequestURI(path)
	if err != nil || !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf("rotahttp: the health path is %.80q, must be a path such as /healthz", redact.URL(path))
	}
	return func(ctx context.Context, backend *url.URL) error {
		response, body, err := p.ask(ctx, backend, &http.Request{Method: http.MethodGet, URL: new(*target), Header: http.Header{}})
		if err != nil || p.Response == nil {
			return err
		}
		return p.Response(response, body)
	}, nil
}

// ask sends a health check, and returns the response with its body. A status of 400 or more
// is an error, unless a hook is to judge it.
func (p Prober) ask(ctx context.Context, backend *url.URL, request *http.Request) (*http.Response, []byte, error) {
	// Each check connects again, because a backend that still serves its old
	// connections may be accepting no more.
	client, err := p.Via.NewClient(backend)
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	connect.SetTarget(request.URL, backend)
	request.Header.Set("User-Agent", "rota-health-check")
	request.Close, request.Host = true, p.Via.ServerName()
	if request = request.WithContext(ctx); p.Request != nil {
		p.Request(request)
	}
	p.Loads.Ask(request)
	result := client.Do(&wire.Exchange{Request: request})
	if result.Err != nil {
		return nil, nil, result.Err
	}
	response := result.Response
	defer response.Body.Close()
	defer p.Loads.ReadCheck(ctx, response) // last, when the trailer has come
	if p.Response == nil && response.StatusCode >= http.StatusBadRequest {
		return nil, nil, fmt.Errorf("status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, healthBodyLimit))
	if err != nil {
		return nil, nil, fmt.Errorf("reading the body: %w", err)
	}
	return response, body, nil
}

// GRPC returns a check that asks grpc.health.v1 about a service. Its two messages have one
// field each, so they are written out here and need no protobuf library.
func (p Prober) GRPC(service string) func(context.Context, *url.URL) error {
	message := append(binary.AppendUvarint([]byte{1<<3 | 2}, uint64(len(service))), service...) // field 1, a string
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	const frameHeader, serving = 5, "\x08\x01" // field 1, with the value SERVING
	return func(ctx context.Context, backend *url.URL) error {
		if backend != nil && backend.Scheme == "http" {
			backend = &url.URL{Scheme: "h2c", Host: backend.Host}
		}
		response, body, err := p.ask(ctx, backend, &http.Request{
			Method: http.MethodPost, URL: &url.URL{Path: "/grpc.health.v1.Health/Check"},
			Header: http.Header{"Content-Type": {grpchttp.ContentType}, "Te": {"trailers"}}, Body: io.NopCloser(bytes.NewReader(frame)),
		})
		if err != nil {
			return err
		}
		status := response.Trailer
		if response.Header[grpchttp.StatusField] != nil {
			status = response.Header
		}
		switch {
		case status.Get(grpchttp.StatusField) != "0":
			return fmt.Errorf("gRPC status %.8q: %.200s", status.Get(grpchttp.StatusField), redact.Text(status.Get(grpchttp.MessageField)))
		case len(body) < frameHeader || !bytes.HasPrefix(body[frameHeader:], []byte(serving)):
			return errors.New("it is not serving")
		default:
			return nil
		}
	}
}

// A backend that has sent this much of its health page has not stalled.
const healthBodyLimit = 64 << 10
