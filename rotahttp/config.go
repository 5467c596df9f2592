package rotahttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/protocol/keyed"
	"github.com/rota/rota/rotahttp/internal/connect"
	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/rotahttp/internal/probe"
	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/upstream"
)

// Config sets up a [Transport]. The zero Config is a good production setting.
type Config struct {
	// Group has the policy, and the settings for health and retries.
	Group upstream.Config[*url.URL]

	// Key gives a request's affinity key, as [HeaderKey] does. It needs a policy
	// that uses keys, and makes the default one Consistent. It may read the body if it
	// puts another in its place, and so may Repeatable and LongPoll.
	Key func(*http.Request) rota.Key

	// HealthPath turns on active checks, timed by Group.Check. A backend passes
	// if it answers a GET of this path with a status below 400, and finishes the
	// body, of which 64 KiB are read. The Host header is
	// TLS.ServerName if that is set, and otherwise the backend's address.
	HealthPath string

	// HealthGRPC turns on active checks with grpc.health.v1 instead, over HTTP/2. They
	// ask about HealthService, or about the whole server if that is "".
	HealthGRPC    bool
	HealthService string

	// HealthRequest may change each check's request, such as its method, Host or credentials.
	// Its URL names the backend, and changing that does not send it elsewhere unless Base is set.
	HealthRequest func(*http.Request)

	// HealthResponse judges the answers to HealthPath, in place of the rule for the status. It gets
	// the first 64 KiB of the body. A nil error passes, and any other is shown to operators.
	HealthResponse func(r *http.Response, body []byte) error

	// LoadMetric names the ORCA metric that the policy ShortestQueue reads, in place of the
	// one that [ReportLoad] sends: cpu_utilization, mem_utilization, application_utilization,
	// utilization.NAME, or a named metric that is a count of requests or a fraction, such as
	// vLLM's num_requests_waiting. Each request then asks for a report, as vLLM needs.
	LoadMetric string

	// Logger is told once if no backend reports LoadMetric. Nil means slog.Default().
	Logger *slog.Logger

	// Failed reports whether a response counts against its backend. One that does
	// not is retried only if Retry says so. It must not read the body. Nil means any 5xx but
	// 501 and 505, which are about the request.
	Failed func(*http.Response) bool

	// Busy reports whether a response means that the backend had no room. It comes
	// before Failed. Nil means 429, unless Failed is set, which then judges a 429 too.
	// If your 429s are about one tenant, return false: they then count as successes.
	Busy func(*http.Response) bool

	// Retry reports whether a response is worth another backend. A 429 is then retried
	// for any method, a 503 also for a PUT or DELETE with no condition, and any other status
	// only for a repeatable request. Nil means a 502, 503 or 504 that Failed counts, and a gRPC
	// call that is UNAVAILABLE from the start. It must not read the body.
	Retry func(*http.Response) bool

	// RetryBuffer is how many bytes of a request's body are kept, so that it can be
	// sent again. 0 means 64 KiB. RetryBufferTotal limits that over all requests, beyond
	// the first 4 KiB of each. 0 means 64 MiB, or RetryBuffer if that is more.
	RetryBuffer, RetryBufferTotal int

	// DisableRescue leaves requests waiting on a backend that is found to hang.
	// Otherwise the repeatable ones are also sent to another.
	DisableRescue bool

	// WrapAttempt wraps the sending of each attempt, as for tracing. It is called once for each Config.
	// Each request has headers of its own, and [AttemptOf] reads its context. The
	// wrapper must pass that context on, and keep the body of a 101 writable.
	WrapAttempt func(http.RoundTripper) http.RoundTripper

	// Repeatable marks more requests as safe to send twice, such as POSTs whose
	// Idempotency-Key your backends honour. GET, HEAD, OPTIONS and TRACE always are.
	// PUT and DELETE are not: the first copy may run late, and undo a later write.
	Repeatable func(*http.Request) bool

	// LongPoll marks requests whose answer may rightly take any time. They have no
	// ResponseTimeout or Timeout, and their wait counts as neither silence nor latency.
	// ResponseTimeout still limits a wait in the queue.
	LongPoll func(*http.Request) bool

	// Base sends each attempt and health check, in place of rota's own connections. It
	// gets the backend's scheme and host, with http for h2c. After a dial error any request
	// fails over, and after any other error it may have been delivered. The settings for
	// connections are then its own, so TLS, Dial, DialTimeout, IdleTimeout,
	// MaxConnectionAge and unix backends are refused. It gets no GetBody, but may resend by its own
	// rules, as net/http does for any request with an Idempotency-Key and no body. Nil means rota's own connections.
	Base http.RoundTripper

	// TLS is for https backends: your own CA, server name or client certificate. If
	// NextProtos is set and lacks "h2", HTTP/2 is not offered.
	TLS *tls.Config

	// DialTimeout bounds connecting, and then the TLS handshake. 0 means 3 s,
	// which allows for one lost packet.
	DialTimeout time.Duration

	// ResponseTimeout is how long a backend may take to accept more of a request,
	// and then to begin its response. It also bounds a wait for Group.MaxInFlight.
	// 0 means 60 s.
	ResponseTimeout time.Duration

	// Timeout is for the queue and all attempts together, uploads too, until the response
	// begins. 0 is no limit.
	Timeout time.Duration

	// BodyTimeout is how long a backend may be silent inside a response's body. It does
	// not limit long polls or tunnels. 0 means 5 minutes for a body of known length, and
	// no limit for any other, since a stream may be quiet for hours.
	BodyTimeout time.Duration

	// IdleTimeout closes a connection that has had no request for this long. Keep
	// it below the backends' own, unless they state theirs in a Keep-Alive header.
	// 0 means 30 s.
	IdleTimeout time.Duration

	// MaxConnectionAge is how long a connection gets new requests. After that the
	// backend's name is looked up again, so that it follows a change in DNS. Open
	// requests are not cut off. Each connection gets from 80 to 100% of it. 0 means 5 minutes.
	MaxConnectionAge time.Duration

	// Dial opens a connection to a backend, for requests and for health checks. TLS
	// is added on top of it. Its context ends after DialTimeout. A connection that ignores
	// deadlines cannot be used twice. Nil means a [net.Dialer].
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// maxRetryBuffer keeps a doubling buffer within a 32-bit int.
const maxRetryBuffer = 512 << 20

// resolve fills in the defaults and checks the result.
func (c Config) resolve(loads *loadreport.Reader) (Config, error) {
	if min(c.DialTimeout, c.ResponseTimeout, c.IdleTimeout, c.MaxConnectionAge, c.BodyTimeout, c.Timeout) < 0 {
		return c, fmt.Errorf("rotahttp: a timeout is negative: DialTimeout %v, ResponseTimeout %v, IdleTimeout %v, MaxConnectionAge %v, BodyTimeout %v, Timeout %v",
			c.DialTimeout, c.ResponseTimeout, c.IdleTimeout, c.MaxConnectionAge, c.BodyTimeout, c.Timeout)
	}
	if name := c.connectionSetting(); c.Base != nil && name != "" {
		return c, fmt.Errorf("rotahttp: %s has no effect with Base, which makes the connections; set it there", name)
	}
	if min(c.RetryBuffer, c.RetryBufferTotal) < 0 || c.RetryBuffer > maxRetryBuffer {
		return c, fmt.Errorf("rotahttp: RetryBuffer is %d and RetryBufferTotal is %d; both must be 0 or more, and the first at most 512 MiB", c.RetryBuffer, c.RetryBufferTotal)
	}
	if c.DisableRescue && c.Group.Hedge.Ratio != 0 {
		return c, errors.New("rotahttp: DisableRescue forbids sending a request twice at once, which Group.Hedge does")
	}
	c.RetryBuffer = cmp.Or(c.RetryBuffer, 64<<10)
	c.RetryBufferTotal = cmp.Or(c.RetryBufferTotal, max(64<<20, c.RetryBuffer))
	c.DialTimeout = cmp.Or(c.DialTimeout, 3*time.Second)
	c.ResponseTimeout = cmp.Or(c.ResponseTimeout, 60*time.Second)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 30*time.Second)
	c.MaxConnectionAge = cmp.Or(c.MaxConnectionAge, 5*time.Minute)
	if c.Failed == nil {
		if c.Failed = serverError; c.Busy == nil {
			c.Busy = tooManyRequests
		}
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	if c.Key != nil {
		if err := keyed.Require(&c.Group); err != nil {
			return c, fmt.Errorf("rotahttp: %w", err)
		}
	}
	var err error
	prober := probe.Prober{Via: c.connector(), Loads: loads, Request: c.HealthRequest, Response: c.HealthResponse}
	switch check := &c.Group.Check.Probe; {
	case c.HealthPath != "" && *check != nil:
		err = errors.New("rotahttp: set HealthPath or Group.Check.Probe, not both")
	case c.HealthGRPC && (c.HealthPath != "" || *check != nil):
		err = errors.New("rotahttp: a gRPC health check cannot be combined with a health path or Group.Check.Probe")
	case c.HealthService != "" && !c.HealthGRPC:
		err = errors.New("rotahttp: a health service needs the gRPC health check to be on")
	case c.HealthRequest != nil && c.HealthPath == "" && !c.HealthGRPC:
		err = errors.New("rotahttp: HealthRequest needs HealthPath or HealthGRPC")
	case c.HealthResponse != nil && c.HealthPath == "":
		err = errors.New("rotahttp: HealthResponse needs HealthPath")
	case c.HealthGRPC:
		*check = prober.GRPC(c.HealthService)
	case c.HealthPath != "":
		*check, err = prober.Path(c.HealthPath)
	}
	return c, err
}

// serverError is the default of Config.Failed.
func serverError(r *http.Response) bool {
	return r.StatusCode >= http.StatusInternalServerError &&
		r.StatusCode != http.StatusNotImplemented && r.StatusCode != http.StatusHTTPVersionNotSupported
}

// tooManyRequests is the default of Config.Busy.
func tooManyRequests(r *http.Response) bool { return r.StatusCode == http.StatusTooManyRequests }

// connector needs a resolved Config.
func (c Config) connector() *connect.Connector { return connect.New(c.connections()) }

// connections needs a resolved Config.
func (c Config) connections() connect.Config {
	return connect.Config{
		Base: c.Base, TLS: c.TLS, Dial: c.Dial, DialTimeout: c.DialTimeout,
		IdleTimeout: c.IdleTimeout, MaxConnectionAge: c.MaxConnectionAge,
	}
}

// settings needs a resolved Config. It calls WrapAttempt, and leaves the group unset.
func (c Config) settings(loads *loadreport.Reader) send.Settings {
	return send.Settings{
		Hedges: c.Group.Hedge.Ratio != 0, ActiveChecks: c.Group.Check.Probe != nil,
		Key: c.Key, Repeatable: c.Repeatable, LongPoll: c.LongPoll,
		Failed: c.Failed, Busy: c.Busy, Retry: c.Retry,
		Timeout: c.Timeout, ResponseTimeout: c.ResponseTimeout, BodyTimeout: c.BodyTimeout, RetryFor: c.Group.RetryFor,
		RetryBuffer: c.RetryBuffer, DisableRescue: c.DisableRescue,
		Wrapped: send.Wrap(c.WrapAttempt), Loads: loads,
	}
}

// connectionSetting names a setting for rota's own connections that is in use, or returns "".
func (c Config) connectionSetting() string {
	switch {
	case c.TLS != nil:
		return "TLS"
	case c.Dial != nil:
		return "Dial"
	case c.DialTimeout != 0:
		return "DialTimeout"
	case c.IdleTimeout != 0:
		return "IdleTimeout"
	case c.MaxConnectionAge != 0:
		return "MaxConnectionAge"
	default:
		return ""
	}
}
