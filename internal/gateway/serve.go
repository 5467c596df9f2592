package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const maxHeaderBytes = 64 << 10

// serve runs a server until ctx ends and its requests have finished or been cut off.
// It sets no limit on a body's time, which would cut off streams.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, cfg Config) error {
	requests, cutOff := context.WithCancel(context.Background())
	defer cutOff()
	var inFlight atomic.Int64
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inFlight.Add(1)
			defer inFlight.Add(-1)
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return requests },
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: cfg.HeaderTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	deadline, cancel := context.WithTimeout(requests, cfg.ShutdownTimeout)
	defer cancel()
	_ = server.Shutdown(deadline)
	for inFlight.Load() > 0 && deadline.Err() == nil { // Shutdown does not wait for tunnels
		time.Sleep(10 * time.Millisecond)
	}
	if left := inFlight.Load(); left > 0 {
		cfg.Log.Warn("cutting off requests at the deadline", "requests", left)
	}
	return nil
}
