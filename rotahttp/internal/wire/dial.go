package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http/httptrace"
	"slices"
	"time"

	"github.com/rota/rota/internal/base/exhausted"
)

// Config is what a client needs to know about its backend.
type Config struct {
	Dial        func(context.Context) (net.Conn, error) // it does the TLS handshake, if there is one
	IdleTimeout time.Duration
	MaxAge      time.Duration // after which a connection gets no new request
	DialTimeout time.Duration // how long a new HTTP/2 connection may withhold its settings
	Shared      *Shared
}

// A Dialer opens connections to one backend.
type Dialer struct {
	Network, Address string
	Dial             func(ctx context.Context, network, address string) (net.Conn, error)
	Timeout          time.Duration // to connect, and again for the handshake
}

// Plain opens a connection with no TLS.
func (d Dialer) Plain(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	return d.Dial(ctx, d.Network, d.Address)
}

// TLS returns a dial function that offers the given application protocols. cfg may be nil.
func (d Dialer) TLS(cfg *tls.Config, protocols ...string) func(context.Context) (net.Conn, error) {
	if cfg = cfg.Clone(); cfg == nil {
		cfg = new(tls.Config)
	}
	if cfg.NextProtos = protocols; cfg.ServerName == "" {
		cfg.ServerName, _, _ = net.SplitHostPort(d.Address)
	}
	return func(ctx context.Context) (net.Conn, error) {
		plain, err := d.Plain(ctx)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, d.Timeout)
		defer cancel()
		trace, conn := httptrace.ContextClientTrace(ctx), tls.Client(plain, cfg)
		if trace != nil && trace.TLSHandshakeStart != nil {
			trace.TLSHandshakeStart()
		}
		err = conn.HandshakeContext(ctx)
		if trace != nil && trace.TLSHandshakeDone != nil {
			trace.TLSHandshakeDone(conn.ConnectionState(), err)
		}
		if err != nil {
			plain.Close()
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		return conn, nil
	}
}

// NotConnected returns the result for an exchange that got no connection, and closes
// its request's body.
func NotConnected(x *Exchange, err error) Result {
	CloseBody(x.Request)
	return DialFailure(err)
}

// DialFailure is NotConnected for a caller that sees to the body itself.
func DialFailure(err error) Result {
	if exhausted.Is(err) {
		return Result{Err: err, Fault: LocalFault}
	}
	return Result{Err: err}
}

// RefusesHandshake reports whether err is a server's refusal of our side of the TLS
// handshake. Under TLS 1.3 that comes after the handshake seems complete, in place of
// the first response. The server has then read no request.
func RefusesHandshake(err error) bool {
	remote, ok := errors.AsType[*net.OpError](err)
	if !ok || remote.Op != "remote error" {
		return false
	}
	// RFC 8446, section 6: handshake_failure, five about a certificate, unknown_ca,
	// access_denied, decrypt_error and certificate_required. Only the text is exported.
	return slices.ContainsFunc([]tls.AlertError{40, 42, 43, 44, 45, 46, 48, 49, 51, 116}, func(alert tls.AlertError) bool {
		return alert.Error() == remote.Err.Error()
	})
}
