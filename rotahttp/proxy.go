package rotahttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// NewProxy returns a reverse proxy that sends every request through t. It passes
// on the Host header, path and query as they came, sets the X-Forwarded headers,
// and gives each request an ID as [WithRequestID] does.
//
// Its own errors are 503 if there is no backend to try, 504 after a timeout, and
// otherwise 502. They carry the request ID, and the cause goes only to the log.
func NewProxy(t *Transport, cfg HandlerConfig) http.Handler {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	p := &proxy{cfg}
	reverse := &httputil.ReverseProxy{
		Transport:      t,
		Rewrite:        p.rewrite,
		ModifyResponse: p.respond,
		ErrorHandler:   p.fail,
		ErrorLog:       slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
		BufferPool:     &bufferPool{sync.Pool{New: func() any { return new(copyBuffer) }}},
	}
	return newFront(cfg, func(x *exchange, r *http.Request) { reverse.ServeHTTP(&x.writer, r) })
}

// statusClientGone is only ever logged, as it is by nginx.
const statusClientGone = 499

type proxy struct{ cfg HandlerConfig }

func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	x := exchangeOf(r.In.Context())
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops the parts that it cannot parse
	r.Out.Trailer = r.In.Trailer           // the server fills this map in later, not the copy
	r.Out.Header[idHeader] = x.writer.id[:]
	trust(p.cfg.TrustedProxies).forward(x.peer, r)
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2c") {
		// The client's later requests would reach the backend unseen.
		for _, name := range [...]string{"Upgrade", "Connection", "Http2-Settings"} {
			delete(r.Out.Header, name)
		}
	}
	if p.cfg.Rewrite != nil {
		p.cfg.Rewrite(r)
	}
	keepRawPath(r.Out.URL)
}

// keepRawPath deals with a path that has a byte, such as | or a non-ASCII one,
// that should have been escaped. net/url would encode that path afresh, and turn
// its %2F into a slash.
func keepRawPath(u *url.URL) {
	if u.RawPath == "" || u.EscapedPath() == u.RawPath {
		return
	}
	if path, err := url.PathUnescape(u.RawPath); err != nil || path != u.Path {
		return // somebody has changed the path
	}
	if !strings.HasPrefix(u.RawPath, "//") && !strings.Contains(u.RawPath, " ") {
		u.Opaque = u.RawPath
		return
	}
	// Opaque would read those as a host or as the path's end. Keep the meaning.
	segments := strings.Split(u.RawPath, "/")
	for i, raw := range segments {
		segment, _ := url.PathUnescape(raw)
		segments[i] = url.PathEscape(segment)
	}
	u.RawPath = strings.Join(segments, "/")
}

func (p *proxy) respond(r *http.Response) error {
	x := exchangeOf(r.Request.Context())
	x.backend = r.Request.URL.Host
	delete(r.Header, idHeader)
	if _, typed := r.Header["Content-Type"]; !typed {
		x.writer.Header()["Content-Type"] = nil // or the server would guess one
	}
	if s, ok := r.Request.Body.(*sender); ok && s.attempt.body.unfinished() {
		respondEarly(&x.writer, r.Request)
	}
	return nil
}

// respondEarly lets a response begin while the client is still sending. On a
// connection that it means to keep, an HTTP/1 server would first wait for the rest
// of the body and throw it away.
func respondEarly(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
}

func (p *proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	x, status, level := exchangeOf(r.Context()), http.StatusBadGateway, slog.LevelWarn
	clientGone := errors.Is(r.Context().Err(), context.Canceled)
	switch {
	case clientGone:
		level = slog.LevelDebug
	case errors.Is(err, rota.ErrNoNodes), errors.Is(err, upstream.ErrFull), errors.Is(err, upstream.ErrClosed):
		status = http.StatusServiceUnavailable
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		status = http.StatusGatewayTimeout
	}
	p.cfg.Logger.Log(r.Context(), level, "request failed", "id", x.id, "status", status, "error", err)
	if x.writer.status != 0 {
		return // the connection has become a tunnel
	}
	if r.ContentLength != 0 {
		respondEarly(w, r)
	}
	http.Error(w, fmt.Sprintf("%d %s\nRequest ID: %s", status, http.StatusText(status), x.id), status)
	if clientGone {
		x.writer.status = statusClientGone
	}
}

type copyBuffer [32 << 10]byte

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte  { return b.pool.Get().(*copyBuffer)[:] }
func (b *bufferPool) Put(p []byte) { b.pool.Put((*copyBuffer)(p)) }
