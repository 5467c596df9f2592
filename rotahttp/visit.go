package rotahttp

import (
	"bufio"
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"time"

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

// A visit is one request and its response, as a handler sees them.
// It is the request's context too, which saves an allocation.
type visit struct {
	context.Context
	id              string
	peer, client    netip.Addr // they differ behind a trusted proxy
	backend         string     // the host that answered, if this is a proxy
	tried           string     // the hosts of all attempts, unless that is only backend
	attempts        int        // on backends
	hedged, rescued bool
	writer          writer

	body *responseBody // the backend's, for the status of a gRPC call; may be nil
}

type visitKey struct{}

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

// newFront returns a handler that wraps each call of serve in a visit.
func newFront(cfg HandlerConfig, serve func(*visit, *http.Request)) http.Handler {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	ids := newIDSource(cfg)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Context: r.Context(), id: ids.idFor(r), peer: peerOf(r)}
		v.client = trust(cfg.TrustedProxies).client(v.peer, r.Header)
		v.writer = writer{ResponseWriter: w, id: [1]string{v.id}}
		if cfg.AccessLog != nil {
			defer v.log(cfg.AccessLog, r, time.Now()) // also if a broken response panics
		}
		serve(v, r)
		v.writer.begin(http.StatusOK)
	})
}

func (v *visit) log(to *slog.Logger, r *http.Request, began time.Time) {
	code, isCall := v.grpcCode(r)
	if isCall && v.writer.status == http.StatusOK {
		v.writer.status = code.HTTPStatus()
	}
	attrs := append(make([]slog.Attr, 0, 11),
		slog.String("id", v.id), slog.String("client", v.client.String()),
		slog.String("method", r.Method), slog.String("path", r.URL.EscapedPath()),
		slog.Int("status", v.writer.status), slog.Int64("bytes", v.writer.bytes),
		slog.Duration("duration", time.Since(began)), slog.String("backend", v.backend))
	if v.attempts > 0 {
		attrs = append(attrs, slog.Int("attempts", v.attempts))
	}
	if isCall {
		attrs = append(attrs, slog.String("grpc_status", code.String()))
	}
	if v.hedged {
		attrs = append(attrs, slog.Bool("hedged", true))
	}
	if v.rescued {
		attrs = append(attrs, slog.Bool("rescued", true))
	}
	if v.tried != "" {
		attrs = append(attrs, slog.String("tried", v.tried))
	}
	to.LogAttrs(v, slog.LevelInfo, "request", attrs...)
}

// A writer adds the request ID as the final response begins. Any sooner, and a
// 1xx would carry it, or a backend that echoes it would double it.
type writer struct {
	http.ResponseWriter
	id     [1]string
	status int // 0 until then
	bytes  int64
}

func (w *writer) begin(status int) {
	if w.status == 0 {
		w.status = status
		w.Header()[idHeader] = w.id[:]
	}
}

// end sends a status unless one has been sent, so that a failure cannot pass for a 200.
func (w *writer) end(status int) {
	if w.status == 0 {
		w.WriteHeader(status)
	}
}

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	n, err := w.ResponseWriter.Write(p)
	w.bytes += int64(n)
	return n, err
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.begin(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.begin(http.StatusSwitchingProtocols)
	}
	return conn, buffered, err
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
