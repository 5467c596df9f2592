package rotahttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// Config sets up a [Transport]. The zero Config is a good production setting.
type Config struct {
	// Group has the policy, and the settings for health and retries.
	Group upstream.Config[*url.URL]

	// Key gives a request's affinity key, as [HeaderKey] does. It needs a policy
	// that uses keys, and makes the default one Consistent.
	Key func(*http.Request) rota.Key

	// HealthPath turns on active checks, timed by Group.Check. A backend passes
	// if it answers a GET of this path with a status below 400, and finishes the
	// body. The Host header is
	// TLS.ServerName if that is set, and otherwise the backend's address.
	HealthPath string

	// Failed reports whether a response counts against its backend. One that does
	// not is never retried. It must not read the body. Nil means any 5xx but
	// 501 and 505, which are about the request.
	Failed func(*http.Response) bool

	// Repeatable marks more requests as safe to send twice, such as POSTs whose
	// Idempotency-Key your backends honour. GET, HEAD, OPTIONS, TRACE, PUT and
	// DELETE always are.
	Repeatable func(*http.Request) bool

	// LongPoll marks requests whose answer may rightly take any time. They have no
	// ResponseTimeout, and their wait counts as neither silence nor latency.
	LongPoll func(*http.Request) bool

	// TLS is for https backends: your own CA, server name or client certificate.
	TLS *tls.Config

	// DialTimeout bounds connecting, and then the TLS handshake. 0 means 3 s,
	// which allows for one lost packet.
	DialTimeout time.Duration

	// ResponseTimeout is how long a backend may take to accept more of a request,
	// and then to begin its response. It also bounds a wait for Group.MaxInFlight.
	// Nothing limits a response that has begun. 0 means 60 s.
	ResponseTimeout time.Duration

	// IdleTimeout closes a connection that has had no request for this long. Keep
	// it below the backends' own, unless they state theirs in a Keep-Alive header.
	// 0 means 30 s.
	IdleTimeout time.Duration

	// MaxConnectionAge is how long a connection gets new requests. After that the
	// backend's name is looked up again, so that it follows a change in DNS. Open
	// requests are not cut off. 0 means 5 minutes.
	MaxConnectionAge time.Duration

	// Dial opens a connection to a backend, for requests and for health checks. TLS
	// is added on top of it. Its context ends after DialTimeout. Nil means a [net.Dialer].
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// resolve fills in the defaults and checks the result.
func (c Config) resolve() (Config, error) {
	if min(c.DialTimeout, c.ResponseTimeout, c.IdleTimeout, c.MaxConnectionAge) < 0 {
		return c, fmt.Errorf("rotahttp: a timeout is negative: DialTimeout %v, ResponseTimeout %v, IdleTimeout %v, MaxConnectionAge %v",
			c.DialTimeout, c.ResponseTimeout, c.IdleTimeout, c.MaxConnectionAge)
	}
	c.DialTimeout = cmp.Or(c.DialTimeout, 3*time.Second)
	c.ResponseTimeout = cmp.Or(c.ResponseTimeout, 60*time.Second)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 30*time.Second)
	c.MaxConnectionAge = cmp.Or(c.MaxConnectionAge, 5*time.Minute)
	if c.Failed == nil {
		c.Failed = serverError
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	if policy := &c.Group.Policy; c.Key != nil && c.Group.NewPicker == nil {
		*policy = cmp.Or(*policy, upstream.Consistent)
		if *policy != upstream.Consistent && *policy != upstream.Hash && slices.Contains(upstream.Policies(), *policy) {
			return c, fmt.Errorf("rotahttp: policy %q ignores affinity keys; use %q or %q", *policy, upstream.Consistent, upstream.Hash)
		}
	}
	if c.HealthPath == "" {
		return c, nil
	}
	if c.Group.Check.Probe != nil {
		return c, errors.New("rotahttp: set HealthPath or Group.Check.Probe, not both")
	}
	var err error
	c.Group.Check.Probe, err = newProbe(c)
	return c, err
}
