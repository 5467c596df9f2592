package rotahttp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// connections are those of one backend, since net/http can close idle
// connections only for a whole transport.
type connections struct {
	cfg *Config
	via atomic.Pointer[transports]

	mu       sync.Mutex
	open     map[*watchedConn]bool
	attempts int
	retired  bool // the backend has been removed
}

type transports struct {
	usual    *http.Transport // HTTP/1, or HTTP/2 if TLS agrees on it
	h2c      *http.Transport
	upgrades *http.Transport // HTTP/1 only
}

func newConnections(cfg *Config) *connections {
	c := &connections{cfg: cfg, open: map[*watchedConn]bool{}}
	c.renew()
	return c
}

// renew sends later requests on new connections, and lets the old ones finish. An
// HTTP/2 connection that has gone dead would otherwise be chosen again and again.
// Pings would find it too, but gRPC servers hang up on a quiet stream that pings.
func (c *connections) renew() {
	fresh := &transports{usual: c.transport(true, true, false), h2c: c.transport(false, false, true), upgrades: c.transport(true, false, false)}
	if old := c.via.Swap(fresh); old != nil {
		old.closeIdle()
	}
}

func (c *connections) transport(http1, http2, h2c bool) *http.Transport {
	t := &http.Transport{
		DialContext:           c.dial,
		Protocols:             new(http.Protocols),
		TLSClientConfig:       c.cfg.TLS.Clone(),
		TLSHandshakeTimeout:   c.cfg.DialTimeout,
		IdleConnTimeout:       c.cfg.IdleTimeout,
		MaxIdleConnsPerHost:   1024,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
	}
	t.Protocols.SetHTTP1(http1)
	t.Protocols.SetHTTP2(http2)
	t.Protocols.SetUnencryptedHTTP2(h2c)
	return t
}

func (c *connections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: c.cfg.DialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	w := &watchedConn{TCPConn: conn.(*net.TCPConn), owner: c, closed: make(chan struct{})}
	c.update(func() { c.open[w] = true })
	return w, nil
}

// aim points a copy of a request at a backend, keeping its new URL in u, and
// returns the transport to send it with.
func (c *connections) aim(r *http.Request, u, backend *url.URL) (http.RoundTripper, error) {
	if err := checkBackend(backend); err != nil {
		return nil, err
	}
	*u = *r.URL
	r.URL, u.Scheme, u.Host = u, backend.Scheme, backend.Host
	all := c.via.Load()
	via := all.usual
	if u.Scheme == "h2c" {
		u.Scheme, via = "http", all.h2c
	}
	if _, upgrade := r.Header["Upgrade"]; upgrade && backend.Scheme != "http" {
		via = all.upgrades
	}
	return via, nil
}

func (c *connections) closeIdle() { c.via.Load().closeIdle() }

func (t *transports) closeIdle() {
	t.usual.CloseIdleConnections()
	t.h2c.CloseIdleConnections()
	t.upgrades.CloseIdleConnections()
}

func (c *connections) enter() { c.update(func() { c.attempts++ }) }
func (c *connections) leave() { c.update(func() { c.attempts-- }) }

func (c *connections) retire() {
	c.closeIdle()
	c.update(func() { c.retired = true })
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
