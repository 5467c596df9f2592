package send

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/rotahttp/internal/connect"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/replay"
	"github.com/rota/rota/rotahttp/internal/requeststats"
)

// Shared is what all requests of a transport have in common, whatever their settings.
type Shared struct {
	clients *connect.Clients
	buffers replay.Allowance
	stats   requeststats.Counter
	open    openRequests
	schemes schemes
}

// NewShared takes the backends' clients.
func NewShared(clients *connect.Clients) *Shared {
	s := &Shared{clients: clients}
	s.open.init()
	return s
}

// SetRetryBufferTotal sets the bytes that may be kept of all requests' bodies.
func (s *Shared) SetRetryBufferTotal(bytes int) { s.buffers.SetLimit(bytes) }

// Stats returns the figures of all requests so far.
func (s *Shared) Stats() requeststats.Snapshot { return s.stats.Snapshot() }

// Drain refuses new requests, and waits for the others to end. If ctx ends first, it closes
// the tunnels and returns the context's error.
func (s *Shared) Drain(ctx context.Context) error { return s.open.wait(ctx) }

func (s *Shared) record(c *call, took time.Duration) {
	switch r := c.result.Response; {
	case r == nil && c.longPoll && c.result.Attempts > 0 && c.callerGone():
		s.stats.CountStatus(requeststats.StatusClientGone)
	case r == nil:
		s.stats.CountError()
	case c.grpc != grpchttp.None && r.StatusCode == http.StatusOK:
		s.countGRPC(r)
	default:
		s.stats.CountStatus(r.StatusCode)
	}
	s.stats.AddLatency(took)
}

// openRequests counts each request until it has failed or its response and its upload have ended.
type openRequests struct {
	count   atomic.Int64
	closing atomic.Bool

	tunnels      context.Context // ends when they must close
	closeTunnels context.CancelFunc
}

func (o *openRequests) init() { o.tunnels, o.closeTunnels = context.WithCancel(context.Background()) }

// enter reports whether a new request is welcome. Either way, leave must follow.
func (o *openRequests) enter() bool {
	o.count.Add(1) // first: either this sees the shutdown, or the shutdown sees this
	return !o.closing.Load()
}

func (o *openRequests) leave() { o.count.Add(-1) }

// wait polls, as net/http's server does, so that a request's end costs no more.
func (o *openRequests) wait(ctx context.Context) error {
	for o.closing.Store(true); o.count.Load() > 0; {
		if !pause.For(ctx, 10*time.Millisecond) {
			o.closeTunnels()
			return ctx.Err()
		}
	}
	return nil
}
