package rotahttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/pernode"
	"github.com/rota/rota/upstream"
)

type lease = upstream.Lease[*url.URL]

// A Transport is an [http.RoundTripper] that sends each request to one of a group
// of backends. It replaces the scheme and host of the request's URL, and leaves
// the rest alone, the Host header too. It is safe for concurrent use.
//
// Any request fails over if nothing was sent. One that is safe to repeat is also
// retried after a broken connection, a timeout, or a 502, 503 or 504, if its body
// can be sent again: it has GetBody, or no more than 64 KiB of it has been read.
type Transport struct {
	cfg      Config
	group    *upstream.Group[*url.URL]
	backends pernode.Map[*url.URL, *connections]
	beneath  http.RoundTripper // in place of net/http, for measuring the rest
}

// NewTransport returns a transport for the given backends, which may be none.
// Each value is a URL as [Backends] makes them. Close the transport when done.
func NewTransport(backends []upstream.Member[*url.URL], cfg Config) (*Transport, error) {
	cfg, err := cfg.resolve()
	for i := 0; err == nil && i < len(backends); i++ {
		err = checkBackend(backends[i].Value)
	}
	if err != nil {
		return nil, err
	}
	t := &Transport{cfg: cfg}
	t.backends.Open = func(*upstream.Node[*url.URL]) *connections { return newConnections(&t.cfg) }
	t.backends.Close = (*connections).retire
	if t.group, err = upstream.New(backends, cfg.Group); err != nil {
		return nil, err
	}
	return t, nil
}

// Group returns the transport's group, for updates and statistics. A removed
// backend finishes its requests, and its connections are then closed.
func (t *Transport) Group() *upstream.Group[*url.URL] { return t.group }

// Close refuses new requests and stops the health checks. Requests in flight go
// on, and their connections close when they end.
func (t *Transport) Close() error {
	err := t.group.Close()
	t.backends.Wait()
	return err
}

// CloseIdleConnections closes the connections that have no request.
func (t *Transport) CloseIdleConnections() {
	for conns := range t.backends.All() {
		conns.closeIdle()
	}
}

// RoundTrip sends the request. When no retry is left it returns the last response
// that any backend gave, and an error only if none did. The backend counts as
// busy until the response's body is read to its end or closed. The response's
// Request.URL tells which backend it was.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	body := newUpload(r)
	defer func() { body.release() }()
	l, err := t.acquire(r)
	if err != nil {
		return nil, err
	}
	returned := false
	defer func() {
		if !returned { // one of the user's callbacks has panicked
			l.Done(upstream.Canceled)
		}
	}()
	response, err := t.attempts(r, &l, &body)
	returned = true
	return response, err
}

// attempts sends the request until no retry is left. It keeps l and body current.
func (t *Transport) attempts(r *http.Request, l *lease, body **upload) (*http.Response, error) {
	repeatable := idempotent(r.Method) || t.cfg.Repeatable != nil && t.cfg.Repeatable(r)
	var answered *attempt // the latest that got a response
	for {
		a := t.send(r, *l, *body, repeatable)
		if a.response != nil {
			answered.discard()
			answered = a
		}
		var again bool
		if *l, again = t.retry(r, a, body); again {
			if a.spoiled {
				answered.discard()
				answered = nil
			}
			continue
		}
		if a.response == nil {
			l.Done(a.outcome)
		}
		if answered == nil || a.response == nil && a.abandoned() {
			answered.discard()
			return nil, a.err
		}
		return answered.deliver(), nil
	}
}

func (t *Transport) acquire(r *http.Request) (lease, error) {
	key := rota.NoKey
	if t.cfg.Key != nil {
		key = t.cfg.Key(r)
	}
	if r.URL == nil {
		return lease{}, errors.New("rotahttp: the request has no URL")
	}
	l, err := t.group.TryAcquire(key)
	if !errors.Is(err, upstream.ErrFull) {
		return l, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), t.cfg.ResponseTimeout)
	defer cancel()
	if l, err = t.group.Acquire(ctx, key); ctx.Err() != nil && err != nil && r.Context().Err() == nil {
		err = fmt.Errorf("%w, still after %v", upstream.ErrFull, t.cfg.ResponseTimeout)
	}
	return l, err
}

// retry returns a lease for another attempt, with the body ready to be sent
// again, or else the lease of the attempt that was made.
func (t *Transport) retry(r *http.Request, a *attempt, body **upload) (next lease, again bool) {
	if !a.worthRetrying() || a.outcome != upstream.Unreachable && !a.repeatable {
		return a.lease, false
	}
	fresh, ok := (*body).rewind(r)
	if !ok {
		return a.lease, false
	}
	ctx, cancel := context.WithTimeout(r.Context(), t.cfg.ResponseTimeout)
	defer cancel()
	next, err := a.lease.Retry(ctx, a.outcome)
	if err == nil && a.response != nil && (*body).unfinished() {
		a.spoiled = !a.slurp() // taking the upload away is about to break its connection
	}
	*body = (*body).resume(fresh, err == nil)
	return next, err == nil
}

func idempotent(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}
