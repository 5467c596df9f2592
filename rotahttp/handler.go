package rotahttp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"time"

	"github.com/rota/rota/rotahttp/internal/proxy"
	"github.com/rota/rota/rotahttp/internal/sticky"
	"github.com/rota/rota/snowflake"
)

// HandlerConfig sets up [NewProxy] or [WithRequestID]. The zero HandlerConfig
// trusts nobody and keeps no access log.
//
// # Exact rules for sticky sessions
//
//   - A damaged cookie counts as none, and requests with none are balanced one by one. One
//     client address's errors count against its backend only once.
//   - Sessions move by weight, whatever the policy and Key, and prefer the zone where they
//     began. A gateway that has not yet heard of a session's backend serves it from another.
//   - The cookies name up to 32 routes' backends. On any more, the seed decides each time.
//   - The seed cookie holds one of 65,536 numbers, a hash of the zone and, with StickyMaxAge, a
//     time. Without it, the client's address and User-Agent decide, and zones are ignored.
//   - The cookie is Secure if the client uses https, directly or by a trusted
//     X-Forwarded-Proto, and always with SameSite=None or a name that begins with __Host- or
//     __Secure-.
//   - A cross-site request is known by Sec-Fetch-Site. Browsers do not send that over plain
//     http, so there Origin or Referer is compared with the Host.
//   - A shared response that sets a cookie of its own gets ours too. Marking a response private
//     removes public and s-maxage, and fields such as CDN-Cache-Control and Surrogate-Control.
type HandlerConfig struct {
	// IDs makes the request IDs. If it fails, requests go on with IDs that begin
	// "random-". Nil means one generator for all handlers of the process, with a random
	// datacenter and worker. Two processes have one chance in 1,024 of sharing those.
	IDs *snowflake.Generator

	// KeepInboundID keeps a request's own X-Request-Id, if it is at most 128
	// printable ASCII characters with no space.
	KeepInboundID bool

	// TrustedProxies are the peers whose X-Forwarded headers are believed.
	TrustedProxies []netip.Prefix

	// Rewrite, for NewProxy only, may change each request on its way to a backend.
	// Setting Out.Host to "" sends the backend's own name in place of the client's.
	Rewrite func(*httputil.ProxyRequest)

	// RawTarget, for NewProxy only, passes on the path and query as the client wrote them,
	// except that a # in either and a backslash in the path are escaped. Otherwise the
	// backend gets what Go has read, as from [httputil.ReverseProxy]: a path with a byte such
	// as | is encoded afresh, and a parameter with a semicolon or a bad escape is left out.
	// Do not set it if middleware allows or refuses requests by their URL.
	RawTarget bool

	// ModifyResponse, for NewProxy only, may change each final response on its way to the
	// client, as in [httputil.ReverseProxy]. If it fails, the client gets an error instead.
	ModifyResponse func(*http.Response) error

	// ErrorHandler, for NewProxy only, writes the proxy's own errors, which are logged
	// all the same. It gets the client's request, and [ErrorStatus] gives the usual status.
	// It is not called for a gRPC client, which can read only a gRPC status.
	ErrorHandler func(http.ResponseWriter, *http.Request, error)

	// StickyCookie, for NewProxy only, names a cookie that keeps each client on one
	// backend. The proxy sets it, and a few more whose names begin with it. Proxies
	// with different backends may share the name. "" means none.
	StickyCookie string

	// StickyPath and StickyDomain are the cookies' attributes. "" means "/", and only the
	// host that set them. A request outside the path starts no session.
	StickyPath, StickyDomain string

	// StickySameSite is Lax if it is 0. With None the cookies are always Secure,
	// since browsers refuse them otherwise.
	StickySameSite http.SameSite

	// StickyMaxAge is how long the cookies last once a session is idle, less up to a
	// tenth. 0 means until the browser closes.
	StickyMaxAge time.Duration

	// ClientTimeout, for NewProxy only, is how long a client may send none of its
	// body before the response begins, or take none of the response. It does not
	// limit tunnels, gRPC streams or the uploads of long polls. 0 means 5 minutes.
	ClientTimeout time.Duration

	Logger    *slog.Logger // for failures; nil means slog.Default()
	AccessLog *slog.Logger // gets a record of each request, without its query; nil means none
}

// Validate returns an error if a setting of sticky sessions is invalid, or would make
// browsers refuse the cookie. Call it before [NewProxy] if the settings come from a user.
func (c HandlerConfig) Validate() error {
	if err := c.sticky().Check(); err != nil {
		return fmt.Errorf("rotahttp: HandlerConfig.%w", err)
	}
	return nil
}

func (c HandlerConfig) sticky() sticky.Config {
	return sticky.Config{Name: c.StickyCookie, Path: c.StickyPath, Domain: c.StickyDomain, SameSite: c.StickySameSite, MaxAge: c.StickyMaxAge}
}

// resolve fills in the defaults.
func (c HandlerConfig) resolve() proxy.Config {
	return proxy.Config{
		IDs: c.IDs, KeepInboundID: c.KeepInboundID, TrustedProxies: c.TrustedProxies,
		Logger: cmp.Or(c.Logger, slog.Default()), AccessLog: c.AccessLog,
		Rewrite: c.Rewrite, RawTarget: c.RawTarget, ModifyResponse: c.ModifyResponse, ErrorHandler: c.ErrorHandler,
		ClientTimeout: cmp.Or(max(c.ClientTimeout, 0), 5*time.Minute),
	}
}

// WithRequestID gives each request an ID. It is in the X-Request-Id header of the
// request that next sees and of the response, in the context for [RequestID], and
// in the access log.
func WithRequestID(next http.Handler, cfg HandlerConfig) http.Handler {
	return proxy.WithRequestID(next, cfg.resolve())
}

// RequestID returns the ID that [WithRequestID] or [NewProxy] gave a request, or "".
func RequestID(ctx context.Context) string { return proxy.RequestID(ctx) }
