package rotahttp

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/rotahttp/internal/wire/nethttp"
	"github.com/rota/rota/upstream"
)

type lease = upstream.Lease[*url.URL]

// A Transport is an [http.RoundTripper] that sends each request to one of a group
// of backends. It replaces the scheme and host of the request's URL, and leaves
// the rest alone, the Host header too. It is safe for concurrent use.
//
// Any request fails over if nothing was sent, and a PUT or DELETE also after a 503. One
// that is repeatable, such as a GET, is also retried after a broken connection, a timeout,
// or a 502, 503 or 504, and is sent to a second backend if the first is found to hang. Its
// body must be there to send again: it has GetBody, or no more than Config.RetryBuffer of
// it has been read.
//
// A request for an https URL goes only to https backends, unless a server received it with
// that URL. A redirect from a backend to another host fails; see [ByHost].
//
// # Connections
//
// An idle connection is tested before use, and one whose framing was in doubt is not used
// again. A silent HTTP/2 connection is replaced after a timeout on it, or 1 s after a caller
// gave up. A dial goes on when its request gives up, for the next request. Idle connections
// give way to new ones at half of the process's limit on open files.
//
// # Small differences from http.Transport
//
//   - Request.Cancel is not supported.
//   - An upload goes on after an early 2xx, until it ends, the context ends or ResponseTimeout
//     passes. Closing a long response unread does stop an upload of unknown length.
//   - A GET, HEAD, DELETE or OPTIONS whose body proves empty is sent with none, also over
//     HTTP/2.
//   - Over HTTP/1, httptrace's WroteHeaderField hears only of the fields in Request.Header.
//   - A request body that is stalled in Read is closed when the read returns, or after 250 ms.
//   - HTTP/2 request headers are all sent in full, which takes more bytes and less CPU.
//   - With GODEBUG=http2client=0, h2c backends are refused.
type Transport struct{ sender sender }

// NewTransport returns a transport for the given backends, which may be none.
// Each value is a URL as [Backends] makes them. Close the transport when done.
func NewTransport(backends []upstream.Member[*url.URL], cfg Config) (*Transport, error) {
	loads, err := newLoadReader(cfg)
	if err != nil {
		return nil, err
	}
	if cfg, err = cfg.resolve(loads); err != nil {
		return nil, err
	}
	t := &Transport{sender: sender{cfg: cfg, loads: loads}}
	s := &t.sender
	via := newConnector(&s.cfg)
	for _, backend := range backends {
		if err := via.check(backend.Value); err != nil {
			return nil, err
		}
	}
	s.buffers.Bytes = int64(cfg.RetryBufferTotal)
	if cfg.WrapAttempt != nil {
		s.wrapped = cfg.WrapAttempt(attemptSender{})
	}
	s.backends.init(via)
	s.open.init()
	if s.group, err = upstream.New(backends, cfg.Group); err != nil {
		return nil, err
	}
	loads.setGroup(s.group)
	return t, nil
}

// Group returns the transport's group, for updates and statistics. A removed
// backend finishes its requests, and its connections are then closed.
func (t *Transport) Group() *upstream.Group[*url.URL] { return t.sender.group }

// Close refuses new requests, and those that wait for a backend with room, with
// [upstream.ErrClosed]. It stops the health checks. Requests that a backend has go on,
// with no retry, and their connections close when they end.
func (t *Transport) Close() error {
	err := t.sender.group.Close()
	t.sender.backends.wait()
	return err
}

// Shutdown refuses new requests, waits for the others to end, and then calls Close.
// Unlike [http.Server.Shutdown] it also waits for tunnels, such as WebSockets, so call it
// after that. If ctx ends first, it closes the tunnels and returns the context's error.
func (t *Transport) Shutdown(ctx context.Context) error {
	err := t.sender.open.wait(ctx)
	return cmp.Or(err, t.Close())
}

// CloseIdleConnections closes the connections that have no request.
func (t *Transport) CloseIdleConnections() {
	if base := t.sender.cfg.Base; base != nil {
		nethttp.Base{RoundTripper: base}.CloseIdle()
		return
	}
	for client := range t.sender.backends.clients {
		client.CloseIdle()
	}
}

// RoundTrip sends the request. When no retry is left it returns the last response
// that any backend gave, and an error only if none did. The backend counts as
// busy until the response's body is read to its end or closed. The response's
// Request.URL tells which backend it was.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.checkRedirect(r); err != nil {
		wire.CloseBody(r)
		return nil, err
	}
	result := t.sender.send(r, options{})
	t.noteRedirect(r, result.response)
	return result.response, result.err
}
