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
	hangUp  hangUpWatch
	writes  writeWatch
	open    *atomic.Int64
	closing sync.Once
}

func newClientConn(conn *net.TCPConn, headerTimeout, writeTimeout time.Duration, open *atomic.Int64) *clientConn {
	c := &clientConn{TCPConn: conn, io: rawio.Wrap(conn), open: open}
	c.headers.start(headerTimeout, func() { _ = conn.Close() })
	c.writes.start(writeTimeout, func() { _ = conn.Close() })
	return c
}

// connContext is the server's ConnContext, which it calls before any other use of conn.
func connContext(ctx context.Context, conn net.Conn) context.Context {
	c := conn.(*clientConn)
	return c.hangUp.start(ctx, c.TCPConn)
}

// SetDeadline is called when a tunnel takes the connection over. There the end of the
// client's bytes is no hang-up.
func (c *clientConn) SetDeadline(t time.Time) error {
	c.hangUp.callOff()
	return c.TCPConn.SetDeadline(t)
}

func (c *clientConn) Read(p []byte) (int, error) {
	if c.headers.notH2C && c.hangUp.replaces(len(p)) {
		return 0, nil
	}
	n, err := c.io.Read(p)
	c.headers.saw(p[:n])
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
		c.headers.timer.Stop()
		c.writes.stop()
		c.hangUp.callOff()
		c.hangUp.cancel()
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
