package rotahttp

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
	"github.com/rota/rota/rotahttp/internal/wire"
)

// newPathProbe returns the active check for cfg.HealthPath.
func newPathProbe(cfg Config, loads *loadReader) (func(context.Context, *url.URL) error, error) {
	target, err := url.ParseRequestURI(cfg.HealthPath)
	if err != nil || !strings.HasPrefix(cfg.HealthPath, "/") {
		return nil, fmt.Errorf("rotahttp: the health path is %.80q, must be a path such as /healthz", redact.URL(cfg.HealthPath))
	}
	via := newConnector(&cfg)
	return func(ctx context.Context, backend *url.URL) error {
		_, _, err := askHealth(ctx, via, loads, backend, &http.Request{Method: http.MethodGet, URL: new(*target), Header: http.Header{}})
		return err
	}, nil
}

// askHealth sends a health check, and returns a response below 400 with its body.
func askHealth(ctx context.Context, via *connector, loads *loadReader, backend *url.URL, request *http.Request) (*http.Response, []byte, error) {
	// Each check connects again, because a backend that still serves its old
	// connections may be accepting no more.
	client, err := via.newClient(backend)
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	setTarget(request.URL, backend)
	request.Header.Set("User-Agent", "rota-health-check")
	if request.Close = true; via.cfg.TLS != nil {
		request.Host = via.cfg.TLS.ServerName
	}
	loads.ask(request)
	result := client.Do(&wire.Exchange{Request: request.WithContext(ctx)})
	if result.Err != nil {
		return nil, nil, result.Err
	}
	response := result.Response
	defer response.Body.Close()
	defer loads.readCheck(ctx, response) // last, when the trailer has come
	if response.StatusCode >= http.StatusBadRequest {
		return nil, nil, fmt.Errorf("status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, healthBodyLimit))
	if err != nil {
		return nil, nil, fmt.Errorf("reading the body: %w", err)
	}
	return response, body, nil
}

// newGRPCProbe returns the active check for cfg.HealthGRPC. Its two messages have one
// field each, so they are written out here and need no protobuf library.
func newGRPCProbe(cfg Config, loads *loadReader) func(context.Context, *url.URL) error {
	message := append(binary.AppendUvarint([]byte{1<<3 | 2}, uint64(len(cfg.HealthService))), cfg.HealthService...) // field 1, a string
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	const frameHeader, serving = 5, "\x08\x01" // field 1, with the value SERVING
	via := newConnector(&cfg)
	return func(ctx context.Context, backend *url.URL) error {
		if backend != nil && backend.Scheme == "http" {
			backend = &url.URL{Scheme: "h2c", Host: backend.Host}
		}
		response, body, err := askHealth(ctx, via, loads, backend, &http.Request{
			Method: http.MethodPost, URL: &url.URL{Path: "/grpc.health.v1.Health/Check"},
			Header: http.Header{"Content-Type": {grpcContentType}, "Te": {"trailers"}}, Body: io.NopCloser(bytes.NewReader(frame)),
		})
		if err != nil {
			return err
		}
		status := response.Trailer
		if response.Header[grpcStatus] != nil {
			status = response.Header
		}
		switch {
		case status.Get(grpcStatus) != "0":
			return fmt.Errorf("gRPC status %.8q: %.200s", status.Get(grpcStatus), redact.Text(status.Get(grpcMessage)))
		case len(body) < frameHeader || !bytes.HasPrefix(body[frameHeader:], []byte(serving)):
			return errors.New("it is not serving")
		default:
			return nil
		}
	}
}

// A backend that has sent this much of its health page has not stalled.
const healthBodyLimit = 64 << 10
