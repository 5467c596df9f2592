package rotahttp

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/rotahttp/internal/connect"
	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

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
// or a route gave up. A dial goes on when its request gives up, for the next request. Idle
// connections give way to new ones at half of the process's limit on open files.
//
// Response headers are limited to 1 MiB, and idle HTTP/1 connections to 1,024 for each backend.
// With NTLM or Negotiate every request logs in again. Both steps must reach one backend, so set Config.Key.
//
// An HTTP/2 backend may send 256 KiB of a response ahead of the caller. If the caller reads so fast
// that the round trip would slow it down, that window grows to 4 MiB, as in net/http. So a large
// download takes one round trip more. The larger windows of a transport share 64 MiB: callers that
// stop reading hold at most 256 KiB each, and 64 MiB more in all.
//
// # Differences from http.Transport
//
//   - HTTP_PROXY and HTTPS_PROXY are ignored, and gzip is neither asked for nor undone.
//   - Errors wrap their cause and name the backend, so use [errors.Is].
//   - A request with an Idempotency-Key is not sent again for that reason.
//   - Request.Cancel is not supported.
//   - An upload goes on after an early 2xx, until it ends, the context ends or ResponseTimeout
//     passes. Closing a long response unread does stop an upload of unknown length.
//   - A GET, HEAD, DELETE or OPTIONS whose body proves empty is sent with none, also over
//     HTTP/2.
//   - Over HTTP/1, httptrace's WroteHeaderField hears only of the fields in Request.Header.
//   - A request body that is stalled in Read is closed when the read returns, or after 250 ms.
//   - HTTP/2 request headers are all sent in full, which takes more bytes and less CPU.
//   - With GODEBUG=http2client=0, h2c backends are refused.
type Transport struct {
	*core
	route send.Route // zero unless it came from With
}

// core is what a transport shares with the results of its With.
type core struct {
	group   *upstream.Group[*url.URL]
	shared  *send.Shared
	clients *connect.Clients

	reconfigureGroup func(upstream.Config[*url.URL]) error

	reconfiguring sync.Mutex                  // held while sender and zone are written
	sender        atomic.Pointer[send.Sender] // has the settings
	zone          atomic.Pointer[string]
}

// NewTransport returns a transport for the given backends, which may be none.
// Each value is a URL as [Backends] makes them. Close the transport when done.
func NewTransport(backends []upstream.Member[*url.URL], cfg Config) (*Transport, error) {
	loads, err := loadreport.NewReader(cfg.Group.Policy, cfg.LoadMetric, cfg.Logger)
	if err != nil {
		return nil, err
	}
	if cfg, err = cfg.resolve(loads); err != nil {
		return nil, err
	}
	via := cfg.connector()
	for _, backend := range backends {
		if err := via.Check(backend.Value); err != nil {
			return nil, err
		}
	}
	settings := cfg.settings(loads)
	if settings.Group, err = upstream.New(backends, cfg.Group); err != nil {
		return nil, err
	}
	loads.SetGroup(settings.Group)
	clients := connect.NewClients(nil)
	t := &Transport{core: &core{group: settings.Group, shared: send.NewShared(clients), clients: clients}}
	t.reconfigureGroup = t.group.GuardReconfigure(refuseGroupConfig)
	t.apply(cfg, settings)
	return t, nil
}

// Group returns the transport's group, for updates and statistics. A removed
// backend finishes its requests, and its connections are then closed. To change the group's
// settings, use [Transport.Reconfigure].
func (t *Transport) Group() *upstream.Group[*url.URL] { return t.group }

// Close refuses new requests, and those that wait for a backend with room, with
// [upstream.ErrClosed]. It stops the health checks. Requests that a backend has go on,
// with no retry, and their connections close when they end.
func (t *Transport) Close() error {
	if t.hasRules() {
		return nil
	}
	err := t.Group().Close()
	t.clients.Wait()
	return err
}

// Shutdown refuses new requests, waits for the others to end, and then calls Close.
// Unlike [http.Server.Shutdown] it also waits for tunnels, such as WebSockets, so call it
// after that. If ctx ends first, it closes the tunnels and returns the context's error.
//
// It never waits beyond the end of ctx. Close then finishes in the background, which is no
// error if every request had ended.
func (t *Transport) Shutdown(ctx context.Context) error {
	if t.hasRules() {
		return nil
	}
	err := t.shared.Drain(ctx)
	closed := make(chan error, 1)
	go func() { closed <- t.Close() }() // it waits for the user's functions, such as a probe
	select {
	case closeErr := <-closed:
		return cmp.Or(err, closeErr)
	case <-ctx.Done():
		return err
	}
}

// CloseIdleConnections closes the connections that have no request.
func (t *Transport) CloseIdleConnections() { t.clients.CloseIdle() }

// RoundTrip sends the request. When no retry is left it returns the last response
// that any backend gave, and an error only if none did. The backend counts as
// busy until the response's body is read to its end or closed. The response's
// Request.URL tells which backend it was.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.checkRedirect(r); err != nil {
		wire.CloseBody(r)
		return nil, err
	}
	result := t.sender.Load().SendUnder(&t.route, r, send.Options{})
	t.noteRedirect(r, result.Response)
	return result.Response, result.Err
}
