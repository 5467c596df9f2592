// Package negotiate is a wire client for a backend that may speak HTTP/2. It
// chooses between the two real clients for each request.
package negotiate

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/rotahttp/internal/wire/http1"
	"github.com/rota/rota/rotahttp/internal/wire/nethttp"
)

var errHTTP1 = errors.New("the backend chose HTTP/1")

// A Client prefers HTTP/2. It uses HTTP/1 if TLS agrees on that, and to offer an
// upgrade, which HTTP/2 cannot carry.
type Client struct {
	http1 *http1.Client
	http2 *nethttp.Client

	// http1Until is when to offer HTTP/2 again to a backend that chose HTTP/1.
	http1Until atomic.Pointer[time.Time]
}

// H2C returns a client for a backend that is known to speak HTTP/2 without TLS.
func H2C(cfg wire.Config) *Client { return &Client{http1: http1.New(cfg), http2: nethttp.New(cfg)} }

// TLS returns a client for an https backend. It ignores cfg.Dial. It offers the protocols
// in tlsConfig.NextProtos, or else HTTP/2 if net/http has that, and always HTTP/1.1.
func TLS(cfg wire.Config, dialer wire.Dialer, tlsConfig *tls.Config, haveHTTP2 bool) wire.Client {
	offer := []string{"h2"}
	if tlsConfig != nil && len(tlsConfig.NextProtos) > 0 {
		offer = tlsConfig.NextProtos
	}
	if !slices.Contains(offer, "http/1.1") {
		offer = append(slices.Clip(offer), "http/1.1")
	}
	cfg.Dial = dialer.TLS(tlsConfig, slices.DeleteFunc(slices.Clone(offer), func(name string) bool { return name == "h2" })...)
	c := &Client{http1: http1.New(cfg)}
	if !haveHTTP2 || !slices.Contains(offer, "h2") {
		return c.http1
	}
	offerBoth := dialer.TLS(tlsConfig, offer...)
	cfg.Dial = func(ctx context.Context) (net.Conn, error) {
		conn, err := offerBoth(ctx)
		if err != nil || conn.(*tls.Conn).ConnectionState().NegotiatedProtocol == "h2" {
			return conn, err
		}
		c.http1Until.Store(new(time.Now().Add(cfg.MaxAge)))
		c.http1.Adopt(conn)
		return nil, errHTTP1
	}
	c.http2 = nethttp.New(cfg)
	return c
}

// Do implements [wire.Client].
func (c *Client) Do(x *wire.Exchange) wire.Result {
	if until := c.http1Until.Load(); until != nil && time.Until(*until) > 0 {
		result := c.http1.Do(x)
		if result.Err != nil && result.Delivery == wire.Nothing && result.Fault == wire.BackendFault && x.Cause() == nil {
			c.http1Until.Store(nil) // the server there now may speak only HTTP/2
		}
		return result
	}
	offer := x.Request
	if _, upgrade := offer.Header["Upgrade"]; !upgrade {
		return c.preferHTTP2(x, offer)
	}
	if !wire.HasBody(offer) {
		if result := c.http1.Do(x); !refusesHTTP1(x, result) {
			return result
		}
	}
	// An upgrade is only an offer, and a server may ignore it (RFC 9110, 7.8).
	x.Request = offer.Clone(offer.Context())
	x.Request.Trailer = offer.Trailer // the body fills this map in later
	delete(x.Request.Header, "Upgrade")
	delete(x.Request.Header, "Connection")
	return c.preferHTTP2(x, offer)
}

// preferHTTP2 sends the exchange's request, or else forHTTP1.
func (c *Client) preferHTTP2(x *wire.Exchange, forHTTP1 *http.Request) wire.Result {
	result, connected := c.http2.DoIfConnected(x)
	switch {
	case connected:
		return result
	case errors.Is(result.Err, errHTTP1):
		x.Request = forHTTP1
		return c.http1.Do(x)
	default:
		wire.CloseBody(x.Request)
		return result
	}
}

// refusesHTTP1 reports whether an attempt over HTTP/1 failed as it does at a server
// that has only HTTP/2, and may be sent again.
func refusesHTTP1(x *wire.Exchange, result wire.Result) bool {
	if r := result.Response; r != nil {
		if r.StatusCode == http.StatusHTTPVersionNotSupported && wire.Safe(x.Request.Method) {
			r.Body.Close()
			return true
		}
		return false
	}
	// A failed dial would fail again. A TLS server refuses HTTP/1 with an alert.
	if dial, ok := errors.AsType[*net.OpError](result.Err); ok && dial.Op == "dial" || errors.Is(result.Err, context.DeadlineExceeded) {
		return false
	}
	return !result.Stale && x.Cause() == nil && result.Fault == wire.BackendFault && (result.Delivery != wire.Perhaps || wire.Safe(x.Request.Method))
}

// CloseIdle implements [wire.Client].
func (c *Client) CloseIdle() {
	c.http1.CloseIdle()
	c.http2.CloseIdle()
}

// Close implements [wire.Client].
func (c *Client) Close() {
	c.http1.Close()
	c.http2.Close()
}
