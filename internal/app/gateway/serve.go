package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

const (
	maxHeaderBytes = 64 << 10

	// A gRPC channel puts all of its calls on one connection.
	maxStreams = 1000
	// Bytes that a backend has not taken count against both windows. The larger one
	// has room for 256 stalled uploads before it holds up the other streams.
	streamWindow     = 256 << 10
	connectionWindow = 256 * streamWindow
)

// serve runs a server until ctx ends and its requests have finished or been cut off.
// It sets no limit on a body's whole time, which would cut off streams.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, cfg Config) error {
	requests, cutOff := context.WithCancel(context.Background())
	defer cutOff()
	var inFlight atomic.Int64
	var stopping atomic.Bool
	idle := make(chan struct{}, 1)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inFlight.Add(1)
			defer func() {
				if inFlight.Add(-1) == 0 {
					pause.Wake(idle)
				}
			}()
			if noteArrived(r); stopping.Load() {
				w.Header().Set("Connection", "close") // in HTTP/2 the server sends GOAWAY for it
			}
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       withArrival,
		ConnState:         noteIdle,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: cfg.HeaderTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: connectionWindow,
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	clients := &clientListener{
		TCPListener: listener.(*net.TCPListener), max: cmp.Or(cfg.MaxConnections, defaultMaxConnections()),
		headerTimeout: cfg.HeaderTimeout, writeTimeout: cfg.Handler.ClientTimeout, log: cfg.Log,
	}
	defer clients.refusals.Wait()
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(clients) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	deadline, cancel := context.WithTimeout(requests, cfg.ShutdownTimeout)
	defer cancel()
	stopping.Store(true)
	_ = clients.Close()
	<-failed //nolint:errcheck // it says that the listener is closed, so every connection has been counted
	awaitArrivals(deadline, &clients.arriving)
	_ = server.Shutdown(deadline)
	for inFlight.Load() > 0 { // Shutdown does not wait for tunnels
		select {
		case <-idle:
		case <-deadline.Done():
			cfg.Log.Warn("cutting off requests at the deadline", "requests", inFlight.Load())
			return nil
		}
	}
	return nil
}
