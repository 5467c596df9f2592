package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/rota/rota/rotahttp"
)

// statusRoutes is what the status port serves. serving ends when shutdown begins.
func statusRoutes(serving context.Context, t *rotahttp.Transport) http.Handler {
	page, metrics := t.StatusHandler(), Metrics(t)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/metrics":
			metrics.ServeHTTP(w, r)
		case r.URL.Path != "/ready":
			page.ServeHTTP(w, r)
		case serving.Err() != nil:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case !t.Group().Ready():
			http.Error(w, "no backend can serve", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ready")
		}
	})
}

func refuseSamePort(status string, proxy *net.TCPAddr) error {
	at, err := net.ResolveTCPAddr("tcp", status)
	if err != nil {
		return fmt.Errorf("the status address: %w", err)
	}
	if at.Port != 0 && at.Port == proxy.Port {
		return fmt.Errorf("the status page needs a port of its own, but %d is the proxy's", at.Port)
	}
	return nil
}
