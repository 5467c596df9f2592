package wire

import (
	"context"
	"crypto/tls"
	"iter"
	"net"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/base/exhausted"
)

// Shared is what the clients of all backends have in common. The zero Shared has no
// limit on connections.
type Shared struct {
	// Heads and Pieces hold the HTTP/1 client's buffers. With a pool for each backend,
	// a large group would find most of its pools empty.
	Heads, Pieces sync.Pool

	// ExtraWindows is how many bytes the HTTP/2 client's streams may hold beyond their first windows.
	ExtraWindows atomic.Int64

	// MaxOpen is how many connections may be open before a new one closes idle ones.
	MaxOpen int
	// Clients yields the clients whose idle connections may be closed.
	Clients iter.Seq[Client]

	open    atomic.Int64 // connections and dials
	closing sync.Mutex   // held while idle connections are being closed
}

// A Socket is the descriptor under a connection. It counts toward MaxOpen until it is closed.
type Socket struct {
	net.Conn
	shared *Shared
	closed atomic.Bool
}

// Open starts to count conn, or what is under its TLS. Closing that, and not the TLS
// connection, cannot block on a write. It returns the TLS state, or nil.
func (s *Socket) Open(conn net.Conn, shared *Shared) (state *tls.ConnectionState) {
	s.Conn, s.shared = conn, shared
	shared.open.Add(1)
	if secure, ok := conn.(*tls.Conn); ok {
		s.Conn, state = secure.NetConn(), new(secure.ConnectionState())
	}
	return state
}

// Close may be called more than once.
func (s *Socket) Close() error {
	if !s.closed.Swap(true) {
		s.shared.open.Add(-1)
	}
	return s.Conn.Close()
}

// Connect calls Dial, and makes sure that idle connections do not stand in its way.
func (c *Config) Connect(ctx context.Context) (net.Conn, error) {
	s := c.Shared
	if s.Clients == nil {
		return c.Dial(ctx)
	}
	defer s.open.Add(-1)
	if s.open.Add(1) > int64(s.MaxOpen) && s.closing.TryLock() {
		s.closeIdle(s.MaxOpen - s.MaxOpen/8) // some more, so that the next dials need not search
	}
	conn, err := c.Dial(ctx)
	if err == nil || !exhausted.Is(err) { // it can be, if the process has other uses for files
		return conn, err
	}
	s.closing.Lock()
	s.closeIdle(0)
	return c.Dial(ctx)
}

// closeIdle goes on until only so many connections are open. It needs s.closing, and unlocks it.
func (s *Shared) closeIdle(keep int) {
	defer s.closing.Unlock()
	for client := range s.Clients {
		if s.open.Load() <= int64(keep) {
			return
		}
		client.CloseIdle()
	}
}
