package rotahttp

import (
	"net/http"
	"sync/atomic"

	"github.com/rota/rota/rotahttp/internal/proxy"
	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/rotahttp/internal/sticky"
)

// NewProxy returns a reverse proxy that sends every request through t. It passes
// on the Host header, and the path and query as Go has read them; see
// [HandlerConfig.RawTarget]. It sets CDN-Loop and the X-Forwarded headers, and gives
// each request an ID as [WithRequestID] does.
//
// Its own errors are 503 if there is no backend to try, 504 after a timeout, 408
// for a stalled upload, 413 for one over the limit of [http.MaxBytesHandler], 400 for one
// that cannot be read, 508 for a loop, and otherwise 502. They carry the request
// ID, and the cause goes only to the log. A gRPC client gets them as a gRPC status.
//
// Middleware that wraps the ResponseWriter must give its wrapper an Unwrap method, as for
// [http.ResponseController]. Otherwise the backends' 1xx responses are dropped, and if
// middleware also recovers from panics, a response that breaks off can look complete.
//
// It panics if [HandlerConfig.Validate] fails.
//
// # What it changes in a message
//
//   - Hop-by-hop fields are removed from requests, responses, 1xx responses and trailers: Connection
//     and the fields that it names, Keep-Alive, Proxy-Connection, Proxy-Authenticate,
//     Proxy-Authorization, TE, Transfer-Encoding, Upgrade and HTTP2-Settings. "TE: trailers" is kept,
//     and so is the Upgrade of a 426. An Upgrade is offered to the backend over HTTP/1 only.
//   - A client's own Forwarded, X-Forwarded-* and X-Real-Ip are dropped, unless it is in
//     HandlerConfig.TrustedProxies. A field such as X_Forwarded_For is dropped if, with hyphens, it
//     would describe the client or repeat another field.
//   - X-Request-Id is set on the request and the final response.
//   - CDN-Loop gets a random name. A request that has passed this proxy 8 times gets 508.
//   - As in ReverseProxy, bytes such as # are escaped in the path and query. A parameter that Go cannot
//     parse, such as a=1;b=2, is dropped, and so is a query of over 10,000 parameters.
//   - Max-Forwards is counted down on OPTIONS and TRACE. At 0 the proxy answers itself: 200 for
//     OPTIONS, and 405 for TRACE. CONNECT is refused with 405.
//   - A response that breaks off reaches the client as far as it came. The connection is then cut.
//
// # Rare cases
//
//   - A target with neither path nor host, such as a:b, gets 400.
//   - An Upgrade is dropped if it comes from an HTTP/1.0 client, names HTTP/2 or TLS, or goes
//     to a backend with only HTTP/2; a POST with no body then fails. HTTP/1.0 clients get no
//     1xx responses.
//   - Framing is written anew. Field names get their usual letter case, only the values of one
//     name keep their order, and a second User-Agent is dropped.
//   - No part of a response is held back for over 12 ms, except a 2xx that ends while the
//     client is still uploading. The rest of the upload is passed on first.
//   - A request whose client leaves while it waits in the queue is dropped. If its body is
//     longer than RetryBuffer, the backend may get the start of it. It gets the end only if
//     the machine is too busy to notice the hang-up within 2 ms.
//   - Over HTTP/1 a short response is written after the handler returns, so only the server's
//     WriteTimeout limits that.
//
// net/http's server cannot tell a half-close from a hang-up, so such a client loses its
// response. It refuses a path with a bad escape, answers OPTIONS * itself, and answers any
// Expect but 100-continue with 417. It adds Cache-Control: no-cache beside a lone Pragma:
// no-cache, adds a missing Date, replaces the reason phrase, and passes on only announced
// trailers of a request.
func NewProxy(t *Transport, cfg HandlerConfig) http.Handler {
	if err := cfg.Validate(); err != nil {
		panic(err.Error())
	}
	resolved := cfg.resolve()
	if cfg.StickyCookie != "" {
		resolved.Sticky = sticky.New(cfg.sticky(), t.Group(), func() string { return *t.zone.Load() }, t.route.Filter())
	}
	return proxy.New(t.latestSender(), resolved)
}

// A routeSender sends under one route's rules.
type routeSender struct {
	*send.Sender
	route *send.Route
}

func (s *routeSender) Send(r *http.Request, opts send.Options) send.Result {
	return s.SendUnder(s.route, r, opts)
}

// latestSender returns a function that allocates only after a change of the settings.
func (t *Transport) latestSender() func() proxy.Sender {
	var latest atomic.Pointer[routeSender]
	return func() proxy.Sender {
		s, sender := latest.Load(), t.sender.Load()
		if s == nil || s.Sender != sender {
			s = &routeSender{sender, &t.route}
			latest.Store(s)
		}
		return s
	}
}

// ErrorStatus returns the status with which [NewProxy] answers an error, for a
// [HandlerConfig.ErrorHandler].
func ErrorStatus(err error) int { return proxy.ErrorStatus(err) }
