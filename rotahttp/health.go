package rotahttp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// newProbe returns the active check for cfg.HealthPath.
func newProbe(cfg Config) (func(context.Context, *url.URL) error, error) {
	target, err := url.ParseRequestURI(cfg.HealthPath)
	if err != nil || !strings.HasPrefix(cfg.HealthPath, "/") {
		return nil, fmt.Errorf("rotahttp: the health path is %.80q, must be a path such as /healthz", cfg.HealthPath)
	}
	conns := newConnections(&cfg)
	return func(ctx context.Context, backend *url.URL) error {
		// Each check connects afresh, because a backend that still serves its old
		// connections may be accepting no more.
		header := http.Header{"User-Agent": {"rota-health-check"}}
		request := (&http.Request{Method: http.MethodGet, URL: target, Header: header, Close: true}).WithContext(ctx)
		if cfg.TLS != nil {
			request.Host = cfg.TLS.ServerName
		}
		via, err := conns.aim(request, new(url.URL), backend)
		if err != nil {
			return err
		}
		response, err := via.RoundTrip(request)
		if err != nil {
			return err
		}
		response.Body.Close()
		if response.StatusCode >= 400 {
			return fmt.Errorf("status %d", response.StatusCode)
		}
		return nil
	}, nil
}
