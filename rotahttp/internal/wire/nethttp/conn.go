package nethttp

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/lifetime"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// The streams of a connection share a window of 1 GiB. So many cannot fill it, even with
// maxExtraWindows, and so stalled downloads never hold up another.
const maxStreams = 2048

// A conn is one HTTP/2 connection.
type conn struct {
	*http.ClientConn
	pool     *pool
	socket   *socket
	tls      *tls.ConnectionState
	retireAt time.Time

	// These are guarded by pool.mu.
	used    bool
	settled bool // the backend has said how many streams it allows; until then it gets one
	retired bool // it is out of the pool, and closes after its last stream
}

func (c *conn) streams() int32 { return c.socket.streams.Load() }

func dial(ctx context.Context, p *pool) (*conn, error) {
	nc, err := p.cfg.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s := newSocket(nc, newWindows(&p.cfg.Shared.ExtraWindows))
	c := &conn{pool: p, socket: s, tls: s.raw.Open(nc, p.cfg.Shared), retireAt: lifetime.End(p.cfg.MaxAge)}
	if c.ClientConn, err = speakHTTP2(ctx, s, p.cfg.IdleTimeout); err != nil {
		_ = s.Close()
		return nil, err
	}
	return c, nil
}

func speakHTTP2(ctx context.Context, nc net.Conn, idleTimeout time.Duration) (*http.ClientConn, error) {
	// Any TLS is done already, so net/http is told that there is none.
	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return nc, nil },
		Protocols:              new(http.Protocols),
		IdleConnTimeout:        idleTimeout,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: wire.MaxHeaderBytes,
		DisableCompression:     true,
		HTTP2: &http.HTTP2Config{
			MaxReceiveBufferPerStream: maxWindow,
			// No field fits in this table, so none is remembered. Request IDs and many clients'
			// cookies would only pass through it, which takes 8% of a small request's CPU time.
			MaxEncoderHeaderTableSize: 1,
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport.NewClientConn(ctx, "http", "backend:80")
}

// Available reports whether net/http has HTTP/2 for clients. GODEBUG=http2client=0 and the
// build tag nethttpomithttp2 take it away, and only trying shows that.
func Available() bool {
	ours, theirs := net.Pipe()
	theirs.Close()
	_, err := speakHTTP2(context.Background(), ours, 0)
	return errors.Is(err, io.ErrClosedPipe) // it got as far as writing
}
