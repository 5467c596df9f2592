package gateway

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/rawio"
)

// A clientConn is a connection from a client. It gives its place back when it is closed.
type clientConn struct {
	*net.TCPConn
	io      net.Conn // the same connection, for cheaper reads and writes
	headers headerWatch
	writes  writeWatch
	arrival arrival
	open    *atomic.Int64
	closing sync.Once
}

func newClientConn(conn *net.TCPConn, headerTimeout, writeTimeout time.Duration, open, arriving *atomic.Int64) *clientConn {
	c := &clientConn{TCPConn: conn, io: rawio.Wrap(conn), open: open}
	c.arrival.start(arriving)
	c.headers.start(headerTimeout, func() { _ = conn.Close() })
	c.writes.start(writeTimeout, func() { _ = conn.Close() })
	return c
}

func (c *clientConn) Read(p []byte) (int, error) {
	n, err := c.io.Read(p)
	if c.headers.saw(p[:n]); n > 0 && c.headers.notH2C {
		c.arrival.sawBytes()
	}
	return n, err
}

func (c *clientConn) Write(p []byte) (int, error) {
	c.writes.edges.Add(1)
	defer c.writes.edges.Add(1)
	return c.io.Write(p)
}

func (c *clientConn) Close() error {
	c.closing.Do(func() {
		c.open.Add(-1)
		c.arrival.end(phaseOther)
		c.headers.timer.Stop()
		c.writes.stop()
	})
	return c.TCPConn.Close()
}

// dialBackend is the transport's Dial.
func dialBackend(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if socket, ok := conn.(*net.TCPConn); ok {
		return rawio.Wrap(socket), nil
	}
	return conn, err
}
