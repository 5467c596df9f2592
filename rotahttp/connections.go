package rotahttp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// connections are those of one backend, since net/http can close idle
// connections only for a whole transport.
type connections struct {
	usual    *http.Transport // HTTP/1, or HTTP/2 if TLS agrees on it
	h2c      *http.Transport
	upgrades *http.Transport // HTTP/1 only

	mu       sync.Mutex
	open     map[*watchedConn]bool
	attempts int
	retired  bool // the backend has been removed
}

func newConnections(cfg *Config) *connections {
	c := &connections{open: map[*watchedConn]bool{}}
	dialer := &net.Dialer{Timeout: cfg.DialTimeout}
	with := func(http1, http2, h2c bool) *http.Transport {
		t := &http.Transport{
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return c.adopt(conn.(*net.TCPConn)), nil
			},
			Protocols:             new(http.Protocols),
			TLSClientConfig:       cfg.TLS.Clone(),
			TLSHandshakeTimeout:   cfg.DialTimeout,
			IdleConnTimeout:       cfg.IdleTimeout,
			MaxIdleConnsPerHost:   1024,
			ExpectContinueTimeout: time.Second,
			DisableCompression:    true,
		}
		t.Protocols.SetHTTP1(http1)
		t.Protocols.SetHTTP2(http2)
		t.Protocols.SetUnencryptedHTTP2(h2c)
		return t
	}
	c.usual, c.h2c, c.upgrades = with(true, true, false), with(false, false, true), with(true, false, false)
	return c
}

// aim points a copy of a request at a backend, keeping its new URL in u, and
// returns the transport to send it with.
func (c *connections) aim(r *http.Request, u, backend *url.URL) (http.RoundTripper, error) {
	if err := checkBackend(backend); err != nil {
		return nil, err
	}
	*u = *r.URL
	r.URL, u.Scheme, u.Host = u, backend.Scheme, backend.Host
	via := c.usual
	if u.Scheme == "h2c" {
		u.Scheme, via = "http", c.h2c
	}
	if _, upgrade := r.Header["Upgrade"]; upgrade && backend.Scheme != "http" {
		via = c.upgrades
	}
	return via, nil
}

func (c *connections) closeIdle() {
	c.usual.CloseIdleConnections()
	c.h2c.CloseIdleConnections()
	c.upgrades.CloseIdleConnections()
}

func (c *connections) enter() { c.update(func() { c.attempts++ }) }
func (c *connections) leave() { c.update(func() { c.attempts-- }) }

func (c *connections) retire() {
	c.closeIdle()
	c.update(func() { c.retired = true })
}

func (c *connections) adopt(conn *net.TCPConn) *watchedConn {
	w := &watchedConn{TCPConn: conn, owner: c, closed: make(chan struct{})}
	c.update(func() { c.open[w] = true })
	return w
}

// update makes a change, and closes everything once a removed backend is unused.
// closeIdle would miss an HTTP/2 connection whose last stream is only just ending.
func (c *connections) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change(); c.retired && c.attempts == 0 {
		for conn := range c.open {
			_ = conn.TCPConn.Close()
		}
		clear(c.open)
	}
}

// A watchedConn tells an upload that net/http has given up on its connection.
type watchedConn struct {
	*net.TCPConn
	owner  *connections
	once   sync.Once
	closed chan struct{}
}

func (c *watchedConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	defer c.owner.update(func() { delete(c.owner.open, c) })
	return c.TCPConn.Close()
}

// watched finds the connection that the dialer made.
func watched(conn net.Conn) *watchedConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	w, _ := conn.(*watchedConn)
	return w
}
