package send

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/rotahttp/internal/connect"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

// An attempt is a request's turn with one backend.
type attempt struct {
	call        *call
	lease       lease
	upload      *upload // nil if the request has no body
	exchange    wire.Exchange
	timer       waitTimer
	number      int
	isDuplicate bool
	hedge       bool               // the duplicate is a hedge, and not a rescue
	stopWatcher context.CancelFunc // nil unless it has been slow; guarded by race.mu

	// These are here to share the attempt's allocation.
	request http.Request
	url     url.URL
	body    responseBody

	// These are set when the wait for a response has ended.
	verdict
	response      *http.Response
	err           error
	arrived       bool // the backend may have received the request
	cutOffUnsent  bool // a route's short ResponseTimeout passed with nothing sent
	statusFollows bool // the outcome is in a gRPC status at the body's end
}

// send makes the attempt, and returns once it has a verdict.
func (a *attempt) send() {
	c := a.call
	f := facts{request: c.request, repeatable: c.repeatable}
	a.exchange.Interim, a.exchange.FixedHeader = c.options.Interim, c.options.FixedHeader && c.settings.Wrapped == nil
	a.exchange.UploadTime, a.exchange.ShortTimeout = c.uploadTime(), c.shortResponseTimeout()
	switch client, err := c.shared.clients.For(a.lease); {
	case err != nil:
		f.Err = err
	case a.lease.Value().Scheme != "https" && c.needsTLS:
		f.Err, f.Fault = errNoTLS, wire.LocalFault // an update has added it since the request began
	default:
		a.startTimer()
		f.Result = a.stopTimer(a.deliver(client))
		f.routeTimedOut = c.shortResponseTimeout() && errors.Is(f.Err, errNoResponse)
	}
	if a.response = f.Response; a.response != nil {
		c.settings.Loads.Read(a.lease, a.response.Header)
		f.head = c.settings.judgeResponse(a.response)
		if c.grpc != grpchttp.None && f.head.outcome == upstream.Success {
			var unavailable bool
			f.head.outcome, unavailable, a.statusFollows = grpchttp.JudgeHead(a.response)
			f.head.retry = f.head.retry || unavailable && c.settings.Retry == nil
		}
		f.bodyTruncated = c.repeatable && f.head == verdict{} && a.shortBodyBreaksOff()
	}
	if a.response == nil || f.head != (verdict{}) || f.bodyTruncated {
		f.callerGone, f.waitingForClient = a.unwanted(), a.timer.waitingForClient()
	}
	a.record(f)
}

// deliver sends the request to the backend, and again if a connection was stale.
func (a *attempt) deliver(client wire.Client) wire.Result {
	c := a.call
	for resends := 0; ; resends++ {
		a.prepare(c.request)
		result := a.do(client)
		if result.Err == nil || !shouldResend(result, wire.Safe(c.request.Method) || c.repeatable && idempotentWrite(c.request), resends) {
			return result
		}
		upload, ok := c.body.open()
		if !ok {
			return result
		}
		a.upload.close()
		a.upload, a.exchange.Fresh = upload, true
		a.timer.restart(upload)
	}
}

// prepare gives the exchange a copy of r that is aimed at the backend.
func (a *attempt) prepare(r *http.Request) {
	out := &a.request
	if a.exchange.Request == nil {
		a.url = *r.URL
		connect.SetTarget(&a.url, a.lease.Value())
	} else {
		out = new(http.Request) // a wire client may still be reading the earlier copy
	}
	*out = *r
	out.URL, out.Body, out.GetBody, out.Trailer = &a.url, nil, nil, nil
	a.call.settings.Loads.Ask(out)
	if a.call.grpc != grpchttp.None {
		out.Header = grpchttp.WithTimeLeft(out.Header, a.call.deadline)
	}
	// An http.Client leaves Host empty in the request that follows a redirect.
	if redirect := r.Response; r.Host == "" && redirect != nil && redirect.Request != nil && redirect.Request.Host != "" {
		out.Host = r.URL.Host
	}
	if a.upload != nil {
		a.upload.timer = &a.timer
		out.Body, out.Trailer = a.upload, a.upload.trailer
	} else {
		out.ContentLength = max(out.ContentLength, 0) // a body of unknown length has proved empty
	}
	a.exchange.Request = out
}

func (a *attempt) startTimer() {
	c := a.call
	limits := waitLimits{backend: c.settings.ResponseTimeout, client: c.options.ClientTimeout, giveUpAt: c.giveUpAt}
	switch {
	case c.longPoll:
		a.lease.Exempt()
		if c.repeatable && !c.settings.DisableRescue && c.settings.ActiveChecks {
			c.race.watch(a) // for a backend that checks take down
		}
		return
	case !c.repeatable || c.settings.DisableRescue:
	case c.hedgeable:
		limits.slow = hedgeCheck
	default:
		limits.slow = rescueCheck
	}
	a.timer.start(a, limits)
}

// stopTimer returns the result, unless a timeout came first.
func (a *attempt) stopTimer(result wire.Result) wire.Result {
	if timeout := a.timer.stop(); timeout != nil && result.Response != nil {
		result.Response.Body.Close() // the exchange is aborted, so the body would break off
		return wire.Result{Err: timeout, Delivery: wire.Perhaps}
	}
	return result
}

// unwanted reports whether the caller has given up, run out of time or failed to supply
// its body, or another attempt has answered it.
func (a *attempt) unwanted() bool {
	cause := a.exchange.Cause()
	return a.call.callerGone() || a.upload.broken() ||
		errors.Is(cause, ErrClientStalled) || errors.Is(cause, errDiscarded) || errors.Is(cause, errOutOfTime)
}

func (a *attempt) record(f facts) {
	if a.verdict = classify(f); a.outcome != upstream.Success {
		a.lease.SetError(f.cause(a.call.grpc))
	}
	if f.Response != nil {
		return
	}
	a.err, a.arrived = backendError{a.lease.Node().ID(), f.Err}, f.Delivery == wire.Perhaps
	a.cutOffUnsent = f.routeTimedOut && !a.arrived
	a.upload.close()
	if a.outcome == upstream.Canceled && !a.leftUnanswered(f) {
		a.lease.Exempt() // the backend owes no answer, so this is no sign of a hang
	}
}

// leftUnanswered reports whether a cancelled attempt was waiting for its backend. One that
// a duplicate has beaten before it had a connection was waiting only for that.
func (a *attempt) leftUnanswered(f facts) bool {
	switch {
	case errors.Is(f.Err, errDiscarded):
		return !f.Connecting
	case f.waitingForClient, a.upload.broken(): // the backend never had the whole request
		return false
	default:
		return a.call.callerGone() || f.routeTimedOut || errors.Is(f.Err, errOutOfTime)
	}
}

const (
	// A body up to this size is read ahead when that may save the request, or a connection.
	shortBody = 16 << 10
	// A short body that has not come this soon after its head is passed on as it comes.
	shortBodyWait = 10 * time.Millisecond
)

// shortBodyBreaksOff waits briefly for a short body. If it breaks off, the caller has
// seen nothing yet, and the request can still go to another backend.
func (a *attempt) shortBodyBreaksOff() bool {
	// HTTP/2 cannot say what has arrived, so there every response would pay for a goroutine.
	if r := a.response; r.ProtoMajor != 1 || r.ContentLength <= 0 || r.ContentLength > shortBody || wire.IsBuffered(r.Body) {
		return false
	}
	err := a.bufferBody()
	return err != nil && !eof.Is(err)
}

// bufferBody reads the start of the response's body ahead. It returns io.EOF if
// that was all of it, and nil if there is more to come.
func (a *attempt) bufferBody() error {
	if a.response.Body == http.NoBody {
		return io.EOF
	}
	ahead, ok := a.response.Body.(*readAhead)
	if !ok {
		a.response, ahead = withReadAhead(a.response)
	}
	return ahead.fill()
}

// keepResponse ends the upload, and reports whether a usable response is left.
func (a *attempt) keepResponse() bool {
	defer a.upload.close()
	// Closing an unfinished upload breaks its connection, and so the rest of the body.
	return a.response != nil && (a.bufferBody() != nil || !a.upload.unfinished())
}

// discard frees whatever the attempt still holds. a may be nil.
func (a *attempt) discard() {
	if a == nil {
		return
	}
	_ = a.timer.stop()
	a.exchange.Abort(errDiscarded)
	if a.response != nil {
		a.response.Body.Close()
	}
	a.upload.close()
	a.lease.Done(upstream.Canceled) // if it has no outcome yet
}
