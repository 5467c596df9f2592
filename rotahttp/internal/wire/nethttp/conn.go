package nethttp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// A conn is one HTTP/2 connection.
type conn struct {
	*http.ClientConn
	socket   *socket
	tls      *tls.ConnectionState
	retireAt time.Time

	// These are guarded by pool.mu.
	streams int
	used    bool
	retired bool // it is out of the pool, and closes after its last stream
}

func dial(ctx context.Context, cfg wire.Config) (*conn, error) {
	nc, err := cfg.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: &socket{Conn: nc, raw: nc}, retireAt: time.Now().Add(cfg.MaxAge)}
	if secure, ok := nc.(*tls.Conn); ok {
		c.tls, c.socket.raw = new(secure.ConnectionState()), secure.NetConn()
	}
	// Any TLS is done already, so net/http is told that there is none.
	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return c.socket, nil },
		Protocols:              new(http.Protocols),
		IdleConnTimeout:        cfg.IdleTimeout,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: wire.MaxHeaderBytes,
		DisableCompression:     true,
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	if c.ClientConn, err = transport.NewClientConn(ctx, "http", "backend:80"); err != nil {
		_ = c.socket.Close()
		return nil, err
	}
	return c, nil
}

// deadAfter is how long a connection may stay silent after a request that its caller
// gave up on. net/http sends a ping when it cancels such a request, and a live
// backend answers that within a round trip.
const deadAfter = time.Second

// A socket notices a connection that has stopped passing bytes. Regular pings would
// do that too, but gRPC servers hang up on a client that pings a quiet stream.
type socket struct {
	net.Conn
	raw    net.Conn // the same, or what is under TLS
	reads  atomic.Uint64
	deadAt atomic.Pointer[time.Time] // unless something is read before then
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.reads.Add(1)
		if s.deadAt.Load() != nil {
			s.deadAt.Store(nil)
		}
	}
	return n, err
}

// Close skips the farewell of TLS, which could block on a dead connection.
func (s *socket) Close() error { return s.raw.Close() }

// noteUnanswered records a request that was given up. After a timeout, the
// connection has had its time already.
func (s *socket) noteUnanswered(timedOut bool) {
	if timedOut {
		s.deadAt.Store(new(time.Now()))
	} else {
		s.deadAt.CompareAndSwap(nil, new(time.Now().Add(deadAfter)))
	}
}

func (s *socket) dead(now time.Time) bool {
	at := s.deadAt.Load()
	return at != nil && !now.Before(*at)
}
