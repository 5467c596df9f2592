// Package proxy has everything about the client of a reverse proxy: forwarding fields, request
// IDs, the access log, the relay and tunnels. Of the backends it sees only a [send.Result].
//
// Its locks, in clientSide and streamWriter, are taken with none of the sender's held.
package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/rotahttp/internal/sticky"
	"github.com/rota/rota/snowflake"
)

// A Sender is what the proxy needs of a [send.Sender].
type Sender interface {
	Send(*http.Request, send.Options) send.Result
	ReadsLoadReports() bool
}

// Config sets up a handler. Its fields mean what they do in rotahttp.Config, and have
// their defaults filled in.
type Config struct {
	IDs            *snowflake.Generator // nil for the process's own
	KeepInboundID  bool
	TrustedProxies []netip.Prefix
	Logger         *slog.Logger
	AccessLog      *slog.Logger // may be nil

	// These are for New only, and each may be zero.
	Rewrite        func(*httputil.ProxyRequest)
	RawTarget      bool
	ModifyResponse func(*http.Response) error
	ErrorHandler   func(http.ResponseWriter, *http.Request, error)
	ClientTimeout  time.Duration
	Sticky         *sticky.Cookies
}

// New returns a reverse proxy. It calls sender once for each request, which then keeps
// that sender's settings to its end.
func New(sender func() Sender, cfg Config) http.Handler {
	p := &proxy{cfg: cfg, sender: sender, mark: newLoopMark()}
	return newHandler(cfg, p.serve)
}

type proxy struct {
	cfg    Config
	sender func() Sender
	mark   *loopMark

	shedWarning rareWarning
}

// A download takes fewer system calls with the larger buffer. A stream, which may be
// open and quiet for hours, holds the smaller.
const bufferSize, largeBufferSize = 32 << 10, 128 << 10

// All proxies share the buffers. A gateway may have a proxy for each of many routes, and make
// them again at each reload.
var (
	smallBuffers = sync.Pool{New: func() any { return new(make([]byte, bufferSize)) }}
	largeBuffers = sync.Pool{New: func() any { return new(make([]byte, largeBufferSize)) }}
)

func (p *proxy) serve(state *requestState, r *http.Request) {
	c := newClientSide(&state.writer, r)
	defer c.endUpload()
	sender := p.sender()
	c.hidesLoad = sender.ReadsLoadReports()
	if !grpchttp.IsNative(r.Header) {
		c.stallLimit = p.cfg.ClientTimeout
	}
	switch forwards, limited := maxForwards(r); {
	case limited && forwards == 0 && r.Method == http.MethodOptions:
		c.beginFinal()
		c.writer.WriteHeader(http.StatusOK)
	case limited && forwards == 0, r.Method == http.MethodConnect:
		// An answer to TRACE would show the headers that other proxies have added, and
		// CONNECT is for forward proxies.
		p.fail(state, c, errMethod)
	case r.URL.Opaque != "": // it has no path, so a Rewrite of the path would miss it
		p.fail(state, c, errTarget)
	case p.mark.looped(r):
		p.fail(state, c, errLoop)
	default:
		p.forward(state, c, sender)
	}
}

// forward sends a request to a backend, and passes on the answer.
func (p *proxy) forward(state *requestState, c *clientSide, sender Sender) {
	out := p.outbound(state, c.request, c.body())
	c.filterTrailer(out, !trustedProxies(p.cfg.TrustedProxies).includes(state.peer))
	opts := send.Options{Interim: c, ClientTimeout: c.stallLimit, FixedHeader: p.cfg.Rewrite == nil && p.cfg.ModifyResponse == nil}
	var session sticky.Session
	if p.cfg.Sticky != nil {
		session = p.cfg.Sticky.SessionOf(c.request, out, state.client)
		opts.Session = session.Session
	}
	result := sender.Send(out, opts)
	state.attempts, state.hedged, state.rescued = result.Attempts, result.Hedged, result.Rescued
	state.tried = result.Tried
	if err := result.Err; err != nil {
		if result.DeadlinePassed() {
			err = fmt.Errorf("the caller's deadline has passed: %w: %w", context.DeadlineExceeded, err)
		} else {
			err = c.blameBody(err)
		}
		p.fail(state, c, err)
		return
	}
	response := result.Response
	defer response.Body.Close()
	state.grpcEnd = result.GRPCEnd()
	state.backend = result.BackendName()
	cookieDue := p.cfg.Sticky != nil && p.cfg.Sticky.Due(&session, c.request, result.Member, response.StatusCode)
	if p.cfg.ModifyResponse != nil {
		err := p.modify(response)
		defer response.Body.Close() // it may be another now
		if err != nil {
			p.fail(state, c, err)
			return
		}
	}
	if cookieDue {
		p.cfg.Sticky.Set(&session, c.request, result.Member, response, p.clientUsesHTTPS(state, c.request))
	}
	delete(response.Header, idHeader)
	if c.hidesLoad {
		loadreport.Drop(response.Header)
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		p.respond(state, c, result)
	} else if err := c.switchProtocols(result.CutOff, out, response); err != nil {
		p.fail(state, c, err)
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
func (p *proxy) respond(state *requestState, c *clientSide, result send.Result) {
	response, buffers := result.Response, &smallBuffers
	if response.ContentLength > largeBufferSize {
		buffers = &largeBuffers
	}
	buffer := buffers.Get().(*[]byte)
	returned := false
	defer func() {
		if !returned { // a body from one of the user's hooks has panicked
			c.breakResponse()
		}
	}()
	err := c.relay(response, *buffer)
	if returned = true; err == nil {
		buffers.Put(buffer) // after a failed write, an HTTP/2 server may still be reading it
		if response.StatusCode < http.StatusMultipleChoices && !grpchttp.IsNative(response.Header) {
			c.awaitUpload(result.UploadEnded, response)
		}
		return
	}
	p.log(state, "response cut off", response.StatusCode, err)
	switch {
	case !grpchttp.IsNative(response.Header) || response.ContentLength >= 0:
		c.abort()
	case result.DeadlinePassed():
		grpchttp.SetStatus(c.writer.Header(), http.TrailerPrefix, http.StatusGatewayTimeout, state.id)
	default:
		grpchttp.SetStatus(c.writer.Header(), http.TrailerPrefix, http.StatusBadGateway, state.id)
	}
}

func (p *proxy) clientUsesHTTPS(state *requestState, r *http.Request) bool {
	first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ",")
	return r.TLS != nil || trustedProxies(p.cfg.TrustedProxies).includes(state.peer) && strings.EqualFold(strings.TrimSpace(first), "https")
}
