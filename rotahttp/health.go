package rotahttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/internal/wire"
)

// newProbe returns the active check for cfg.HealthPath.
func newProbe(cfg Config) (func(context.Context, *url.URL) error, error) {
	target, err := url.ParseRequestURI(cfg.HealthPath)
	if err != nil || !strings.HasPrefix(cfg.HealthPath, "/") {
		return nil, fmt.Errorf("rotahttp: the health path is %.80q, must be a path such as /healthz", cfg.HealthPath)
	}
	return func(ctx context.Context, backend *url.URL) error {
		if err := checkBackend(backend); err != nil {
			return err
		}
		header := http.Header{"User-Agent": {"rota-health-check"}}
		request := (&http.Request{Method: http.MethodGet, URL: new(*target), Header: header, Close: true}).WithContext(ctx)
		setTarget(request.URL, backend)
		if cfg.TLS != nil {
			request.Host = cfg.TLS.ServerName
		}
		// Each check connects again, because a backend that still serves its old
		// connections may be accepting no more.
		client := newClient(&cfg, backend)
		defer client.Close()
		result := client.Do(&wire.Exchange{Request: request})
		if result.Err != nil {
			return result.Err
		}
		defer result.Response.Body.Close()
		if status := result.Response.StatusCode; status >= http.StatusBadRequest {
			return fmt.Errorf("status %d", status)
		}
		if _, err := io.Copy(io.Discard, io.LimitReader(result.Response.Body, healthBodyLimit)); err != nil {
			return fmt.Errorf("reading the body: %w", err)
		}
		return nil
	}, nil
}

// A backend that has sent this much of its health page has not stalled.
const healthBodyLimit = 64 << 10
