package rotahttp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"
)

// NewProxy returns a reverse proxy that sends every request through t. It passes
// on the Host header, and the path and query as Go has read them; see
// [HandlerConfig.RawTarget]. It sets CDN-Loop and the X-Forwarded headers, and gives
// each request an ID as [WithRequestID] does.
//
// Its own errors are 503 if there is no backend to try, 504 after a timeout, 408
// for a stalled upload, 508 for a loop, and otherwise 502. They carry the request
// ID, and the cause goes only to the log. A gRPC client gets them as a gRPC status.
//
// It panics if [HandlerConfig.Validate] fails.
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
//     longer than RetryBuffer, the backend may get the start of it, but never the end.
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
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.ClientTimeout = cmp.Or(max(cfg.ClientTimeout, 0), 5*time.Minute)
	p := &proxy{cfg: cfg, sender: &t.sender, mark: newLoopMark()}
	p.buffers.New = func() any { return new(make([]byte, bufferSize)) }
	p.largeBuffers.New = func() any { return new(make([]byte, largeBufferSize)) }
	if cfg.StickyCookie != "" {
		p.sticky = newSticky(cfg, t.Group(), t.sender.cfg.Group.Zone)
	}
	return newFront(cfg, p.serve)
}

type proxy struct {
	cfg    HandlerConfig
	sender *sender
	mark   *loopMark
	sticky *sticky // nil if sessions are not sticky

	buffers, largeBuffers sync.Pool // of *[]byte

	shedWarning rareWarning
}

// A download takes fewer system calls with the larger buffer. A stream, which may be
// open and quiet for hours, holds the smaller.
const bufferSize, largeBufferSize = 32 << 10, 128 << 10

func (p *proxy) serve(v *visit, r *http.Request) {
	c := newClientSide(&v.writer, r)
	defer c.endUpload()
	c.hidesLoad = p.sender.loads != nil
	if !isGRPC(r.Header) {
		c.stallLimit = p.cfg.ClientTimeout
	}
	switch forwards, limited := maxForwards(r); {
	case limited && forwards == 0 && r.Method == http.MethodOptions:
		c.beginFinal() // the answer is 200
	case limited && forwards == 0, r.Method == http.MethodConnect:
		// An answer to TRACE would show the headers that other proxies have added, and
		// CONNECT is for forward proxies.
		p.fail(v, c, errMethod)
	case r.URL.Opaque != "": // it has no path, so a Rewrite of the path would miss it
		p.fail(v, c, errTarget)
	case p.mark.looped(r):
		p.fail(v, c, errLoop)
	default:
		p.forward(v, c)
	}
}

// forward sends a request to a backend, and passes on the answer.
func (p *proxy) forward(v *visit, c *clientSide) {
	out := p.outbound(v, c.request, c.body())
	c.filterTrailer(out, !trust(p.cfg.TrustedProxies).includes(v.peer))
	opts := options{interim: c, clientTimeout: c.stallLimit, fixedHeader: p.cfg.Rewrite == nil && p.cfg.ModifyResponse == nil}
	var session session
	if p.sticky != nil {
		session = p.sticky.sessionOf(v, c.request)
		opts.session = session.Session
	}
	result := p.sender.send(out, opts)
	v.attempts, v.hedged, v.rescued = result.attempts, result.hedged, result.rescued
	v.tried = result.tried
	if err := result.err; err != nil {
		if expired(result.deadline) {
			err = fmt.Errorf("the caller's deadline has passed: %w: %w", context.DeadlineExceeded, err)
		}
		p.fail(v, c, err)
		return
	}
	response := result.response
	defer response.Body.Close()
	v.body, _ = response.Body.(*responseBody)
	v.backend = backendName(result.backend)
	cookieDue := p.sticky != nil && p.sticky.cookieDue(&session, c.request, result)
	if p.cfg.ModifyResponse != nil {
		err := p.modify(response)
		defer response.Body.Close() // it may be another now
		if err != nil {
			p.fail(v, c, err)
			return
		}
	}
	if cookieDue && keepFromSharedCaches(c.request.Method, response) {
		p.sticky.setCookies(response.Header, c.request, &session, result.member, p.clientUsesHTTPS(v, c.request))
	}
	delete(response.Header, idHeader)
	if c.hidesLoad {
		dropLoadReport(response.Header)
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		p.respond(v, c, result)
	} else if err := c.switchProtocols(result.cutOff, out, response); err != nil {
		p.fail(v, c, err)
	}
}

// modify calls the user's hook, and leaves a response that is safe to relay.
func (p *proxy) modify(r *http.Response) error {
	length, field := r.ContentLength, r.Header.Get("Content-Length")
	err := p.cfg.ModifyResponse(r)
	if r.Body == nil {
		r.Body = http.NoBody
	}
	// A hook that changes the body often corrects only one of the two lengths.
	if r.ContentLength != length && r.Header.Get("Content-Length") == field {
		r.Header.Del("Content-Length")
	}
	if r.Header["Content-Length"] == nil && r.Body != http.NoBody {
		r.ContentLength = -1
	}
	return err
}

// respond relays a final response, and ends it visibly if it breaks off.
func (p *proxy) respond(v *visit, c *clientSide, result result) {
	response, buffers := result.response, &p.buffers
	if response.ContentLength > largeBufferSize {
		buffers = &p.largeBuffers
	}
	buffer := buffers.Get().(*[]byte)
	err := c.relay(response, *buffer)
	if err == nil {
		buffers.Put(buffer) // after a failed write, an HTTP/2 server may still be reading it
		if response.StatusCode < http.StatusMultipleChoices && !isGRPC(response.Header) {
			c.awaitUpload(result.uploadEnded, response)
		}
		return
	}
	p.log(v, "response cut off", response.StatusCode, err)
	switch {
	case !isGRPC(response.Header) || response.ContentLength >= 0:
		c.abort()
	case expired(result.deadline):
		setGRPCStatus(c.writer.Header(), http.TrailerPrefix, http.StatusGatewayTimeout, v.id)
	default:
		setGRPCStatus(c.writer.Header(), http.TrailerPrefix, http.StatusBadGateway, v.id)
	}
}

func (p *proxy) clientUsesHTTPS(v *visit, r *http.Request) bool {
	first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ",")
	return r.TLS != nil || trust(p.cfg.TrustedProxies).includes(v.peer) && strings.EqualFold(strings.TrimSpace(first), "https")
}
