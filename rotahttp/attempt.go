package rotahttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/rota/rota/upstream"
)

var (
	errTimeout  = fmt.Errorf("no response in time: %w", os.ErrDeadlineExceeded)
	errFinished = errors.New("the attempt is over")
)

// An attempt is one request to one backend.
type attempt struct {
	caller context.Context
	cancel context.CancelCauseFunc
	lease  lease
	conns  *connections
	body   *upload // nil if the request has none

	url   url.URL
	trace httptrace.ClientTrace
	began atomic.Bool                 // net/http accepted the request, and looked for a connection
	conn  atomic.Pointer[watchedConn] // nil until it has one
	sent  atomic.Bool                 // it has one, so some of the request may have gone out

	patience patience

	// These are set when send returns.
	response *http.Response
	err      error
	outcome  upstream.Outcome

	delivered responseBody
}

// send makes one attempt, and returns once it has a response or has failed.
func (t *Transport) send(r *http.Request, l lease, body *upload) *attempt {
	a := &attempt{caller: r.Context(), lease: l, conns: t.backends.Get(l.Node()), body: body}
	a.conns.enter()
	a.trace.GetConn, a.trace.GotConn = a.getConn, a.gotConn
	ctx, cancel := context.WithCancelCause(a.caller)
	a.cancel = cancel
	out := r.WithContext(httptrace.WithClientTrace(ctx, &a.trace))
	via, err := a.conns.aim(out, &a.url, l.Value())
	if err != nil {
		a.release()
		a.err, a.outcome = err, upstream.Unreachable
		return a
	}
	if !idempotent(r.Method) {
		out.Header = withoutReplay(r.Header)
	}
	if body != nil {
		out.GetBody = a.openBody
		out.Body = body.open(a)
	}

	a.patience.begin(a, t.cfg.ResponseTimeout, t.cfg.LongPoll != nil && t.cfg.LongPoll(r))
	a.response, a.err = via.RoundTrip(out)
	if timedOut := !a.patience.end(); timedOut && a.response != nil {
		a.response.Body.Close() // it came just too late, and its context is ending
		a.response, a.err = nil, errTimeout
	}
	a.outcome = a.judge(t.cfg.Failed)
	if a.response == nil {
		a.err = fmt.Errorf("rotahttp: backend %s: %w", l.Node().ID(), a.err)
		a.release()
	}
	return a
}

// net/http looks for a second connection when the first was stale. It does so
// only for a request that is safe to repeat, or of which nothing was written.
func (a *attempt) getConn(string) {
	a.began.Store(true)
	a.sent.Store(false)
}

func (a *attempt) gotConn(info httptrace.GotConnInfo) {
	a.conn.Store(watched(info.Conn))
	a.sent.Store(true)
}

// withoutReplay stops net/http from resending a POST on the strength of a header
// that the backend may know nothing about. It looks for these exact spellings,
// and to the backend their letter case makes no difference.
func withoutReplay(header http.Header) http.Header {
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := header[name]; ok {
			header = header.Clone()
			delete(header, name)
			header[strings.ToLower(name)] = values
		}
	}
	return header
}

// abandoned reports whether the caller has given up, or its body has broken.
func (a *attempt) abandoned() bool { return a.caller.Err() != nil || a.body.broken() }

func (a *attempt) judge(failed func(*http.Response) bool) upstream.Outcome {
	switch {
	case a.response != nil && !failed(a.response):
		return upstream.Success
	case a.abandoned():
		return upstream.Canceled
	case a.response != nil:
		return upstream.Failure
	case a.sent.Load() && a.body.starved():
		return upstream.Canceled // the backend may just have tired of a slow client
	case a.sent.Load():
		return upstream.Failure
	case a.began.Load():
		return upstream.Unreachable
	default:
		return upstream.Canceled // net/http refused the request itself
	}
}

// worthRetrying reports whether another backend might do better.
func (a *attempt) worthRetrying() bool {
	if a.response != nil {
		status := a.response.StatusCode
		return a.outcome == upstream.Failure && status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
	}
	return a.outcome != upstream.Canceled || a.sent.Load() && !a.abandoned()
}

// release frees what the attempt holds, apart from its lease. It is called once.
func (a *attempt) release() {
	a.cancel(errFinished)
	a.conns.leave()
}
