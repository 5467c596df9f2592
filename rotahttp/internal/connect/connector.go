// Package connect chooses the wire client for a backend, and keeps one for each member of a group.
package connect

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/rotahttp/internal/wire/http1"
	"github.com/rota/rota/rotahttp/internal/wire/negotiate"
	"github.com/rota/rota/rotahttp/internal/wire/nethttp"
)

// Config has the settings for connections. They mean what they do in rotahttp.Config,
// and have their defaults filled in.
type Config struct {
	Base http.RoundTripper // may be nil
	TLS  *tls.Config       // may be nil
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	DialTimeout, IdleTimeout, MaxConnectionAge time.Duration
}

// keepsConnections reports whether the clients that were made for c will do for next. It ignores
// Dial. A Base may not be comparable, and its clients have no connections to lose.
func (c Config) keepsConnections(next Config) bool {
	return c.Base == nil && next.Base == nil && c.TLS == next.TLS &&
		c.DialTimeout == next.DialTimeout && c.IdleTimeout == next.IdleTimeout && c.MaxConnectionAge == next.MaxConnectionAge
}

// A Connector makes wire clients as a Config says.
type Connector struct {
	cfg       Config
	shared    *wire.Shared
	haveHTTP2 bool
}

// New returns a connector. It opens no connection.
func New(cfg Config) *Connector {
	return &Connector{cfg: cfg, shared: new(wire.Shared), haveHTTP2: nethttp.Available()}
}

// Check reports why a backend cannot be used.
func (c *Connector) Check(backend *url.URL) error {
	switch err := checkBackend(backend); {
	case err != nil:
		return err
	case backend.Scheme == "unix" && c.cfg.Base != nil:
		return fmt.Errorf("rotahttp: backend %q is a socket, which Base cannot be told about", backend)
	case backend.Scheme == "h2c" && c.cfg.Base == nil && !c.haveHTTP2:
		return fmt.Errorf("rotahttp: backend %q needs HTTP/2, which GODEBUG=http2client=0 or a build tag has turned off", backend)
	default:
		return nil
	}
}

// NewClient returns the wire client for a backend's scheme.
func (c *Connector) NewClient(backend *url.URL) (wire.Client, error) {
	cfg := &c.cfg
	if err := c.Check(backend); err != nil {
		return nil, err
	}
	if cfg.Base != nil {
		return nethttp.Base{RoundTripper: cfg.Base}, nil
	}
	dialer := wire.Dialer{Network: "tcp", Address: HostPort(backend), Dial: cfg.Dial, Timeout: cfg.DialTimeout}
	if backend.Scheme == "unix" {
		dialer.Network, dialer.Address = "unix", backend.Path
	}
	wireConfig := wire.Config{
		Dial: dialer.Plain, DialTimeout: cfg.DialTimeout, IdleTimeout: cfg.IdleTimeout,
		MaxAge: cfg.MaxConnectionAge, Shared: c.shared,
	}
	switch backend.Scheme {
	case "https":
		return negotiate.TLS(wireConfig, dialer, cfg.TLS, c.haveHTTP2), nil
	case "h2c":
		return negotiate.H2C(wireConfig), nil
	default:
		return http1.New(wireConfig), nil
	}
}

// ServerName returns the name that is set for TLS, or "".
func (c *Connector) ServerName() string {
	if c.cfg.TLS == nil {
		return ""
	}
	return c.cfg.TLS.ServerName
}

// HostPort returns a URL's host and port. A URL with no port has its scheme's.
func HostPort(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	default:
		return net.JoinHostPort(u.Hostname(), "80")
	}
}

// SetTarget points a request's URL at a backend.
func SetTarget(u, backend *url.URL) {
	u.Scheme, u.Host = backend.Scheme, backend.Host
	switch u.Scheme {
	case "h2c":
		u.Scheme = "http"
	case "unix":
		u.Scheme, u.Host = "http", "localhost"
	}
}

func checkBackend(u *url.URL) error {
	if u != nil && u.Scheme == "unix" && u.Host == "" && u.Path != "" {
		return nil
	}
	if u == nil || u.Host == "" || u.Path != "" && u.Path != "/" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c" {
		return fmt.Errorf("rotahttp: backend %q must be http://, https:// or h2c:// and a host, with no path, or unix:// and a path", redact.URL(u.Redacted()))
	}
	return nil
}
