package faults

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// A backend is a real HTTP server on loopback, whose behaviour can be changed.
type backend struct {
	address string
	server  *http.Server

	work     atomic.Int64 // a time.Duration: how long a request takes
	room     atomic.Int64 // how many requests it takes at once; it answers 503 to any more
	inFlight atomic.Int64
}

func startBackend() (*backend, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &backend{address: listener.Addr().String()}
	b.server = &http.Server{Handler: b}
	b.work.Store(int64(usualWork))
	b.room.Store(1 << 30)
	go b.server.Serve(listener) //nolint:errcheck // It ends by being closed.
	return b, nil
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	defer b.inFlight.Add(-1)
	if b.inFlight.Add(1) > b.room.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	select {
	case <-time.After(time.Duration(b.work.Load())):
	case <-r.Context().Done():
	}
}

// kill closes the listener and every connection, as a crash would.
func (b *backend) kill() { _ = b.server.Close() }
