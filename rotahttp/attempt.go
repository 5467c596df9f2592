package rotahttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"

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

	repeatable bool // the request is safe to send twice

	request http.Request // this and the next two are here to share one allocation
	url     url.URL
	trace   httptrace.ClientTrace
	trailer http.Header // filled in at the end of the body
	progress
	patience patience

	// These are set when send returns.
	response *http.Response
	err      error
	outcome  upstream.Outcome

	spoiled   bool // part of the response was lost to a retry
	delivered responseBody
}

// send makes one attempt, and returns once it has a response or has failed.
func (t *Transport) send(r *http.Request, l lease, body *upload, repeatable bool) *attempt {
	a := &attempt{caller: r.Context(), lease: l, conns: t.backends.Get(l.Node()), body: body, repeatable: repeatable}
	a.conns.enter()
	a.trace.GetConn, a.trace.GotConn, a.trace.WroteHeaders = a.getConn, a.gotConn, a.wroteHeaders
	ctx, cancel := context.WithCancelCause(a.caller)
	a.cancel = cancel
	a.request = *r.WithContext(httptrace.WithClientTrace(ctx, &a.trace))
	via, err := a.conns.aim(&a.request, &a.url, l.Value())
	if err != nil {
		a.release()
		a.err, a.outcome = err, upstream.Unreachable
		return a
	}
	if t.beneath != nil {
		via = t.beneath
	}
	a.patience.begin(a, t.cfg.ResponseTimeout, t.cfg.LongPoll != nil && t.cfg.LongPoll(r))
	a.response, a.err = a.roundTrip(via)
	if inTime := a.patience.end(); !inTime {
		if a.response != nil {
			a.response.Body.Close() // it came just too late, and its context is ending
		}
		a.response, a.err = nil, errTimeout
		if l.Value().Scheme != "http" {
			a.conns.renew()
		}
	}
	a.outcome = a.judge(t.cfg.Failed)
	if a.response == nil {
		a.err = fmt.Errorf("rotahttp: backend %s: %w", l.Node().ID(), a.err)
		a.body.detach()
		a.release()
	}
	return a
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
	case a.sent.Load() && a.writes.Load() == 0 && !errors.Is(a.err, errTimeout):
		return upstream.Canceled // as for headers over the limit of an HTTP/2 backend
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
