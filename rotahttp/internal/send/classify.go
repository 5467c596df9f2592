package send

import (
	"net/http"
	"strings"

	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

// This file has the rules for blame and retries. They keep no state.

// judgeResponse asks the user's functions about a response.
func (s *Settings) judgeResponse(r *http.Response) (v verdict) {
	switch {
	case s.Busy != nil && s.Busy(r):
		v.outcome = upstream.Busy
	case s.Failed(r):
		v.outcome = upstream.Failure
	}
	if s.Retry != nil {
		v.retry = r.StatusCode != http.StatusSwitchingProtocols && s.Retry(r)
	} else {
		v.retry = v.outcome != upstream.Success && r.StatusCode >= http.StatusBadGateway && r.StatusCode <= http.StatusGatewayTimeout
	}
	return v
}

// facts are what is known when the wait for a response ends.
type facts struct {
	wire.Result
	head             verdict // from judgeResponse, if there is a response
	bodyTruncated    bool    // the response's short body broke off
	request          *http.Request
	repeatable       bool // the request is safe to send twice
	callerGone       bool // the caller gave up, or its body broke or stalled
	waitingForClient bool // the backend had all of the body that the caller had given
	routeTimedOut    bool // a ResponseTimeout has passed that is shorter than the transport's own
}

type verdict struct {
	outcome upstream.Outcome
	retry   bool // another backend might do better, and it is safe to ask one
}

func classify(f facts) verdict {
	answered := f.Response != nil
	switch {
	case answered && f.head == verdict{} && !f.bodyTruncated:
		return verdict{upstream.Success, false}
	case f.callerGone || f.Fault == wire.RequestFault:
		return verdict{upstream.Canceled, false}
	case f.bodyTruncated:
		return verdict{upstream.Failure, f.repeatable}
	case answered:
		return verdict{f.head.outcome, f.head.retry && (f.repeatable || declined(f.request, f.Response.StatusCode))}
	case f.Fault == wire.LocalFault: // another backend may have an idle connection
		return verdict{upstream.Canceled, true}
	case f.routeTimedOut:
		return verdict{upstream.Canceled, f.repeatable || f.Delivery != wire.Perhaps}
	case f.Delivery != wire.Perhaps:
		return verdict{upstream.Unreachable, true}
	case f.waitingForClient: // the backend may only have tired of a slow client
		return verdict{upstream.Canceled, f.repeatable}
	default:
		return verdict{upstream.Failure, f.repeatable}
	}
}

// declined reports whether a status shows that a request which is not repeatable may go to
// another backend. After a 502 or 504 it may still be running behind the backend, and could
// then undo a later write. A 503 says that the backend has given it up, but it may have done a
// part of its work, which only an idempotent method can do again.
func declined(r *http.Request, status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable && idempotentWrite(r)
}

// idempotentWrite is false for a write with a condition: once it has taken effect, its copy is refused.
func idempotentWrite(r *http.Request) bool {
	for name := range r.Header { // a caller may have set the map directly, in any letter case
		if strings.EqualFold(name, "If") || len(name) >= 3 && strings.EqualFold(name[:3], "If-") {
			return false // If-Match, If-None-Match, If-Unmodified-Since, and WebDAV's If
		}
	}
	return r.Method == http.MethodPut || r.Method == http.MethodDelete
}

// A backend that retires its HTTP/2 connections under load can refuse one request
// on several of them in a row. Each time about half get through.
const maxResendsPastRetiring = 32

// shouldResend reports whether a request that has been resent so many times should
// go to the same backend again, because only its connection was at fault.
func shouldResend(result wire.Result, idempotent bool, resends int) bool {
	switch {
	case result.Delivery == wire.Refused && result.Stale:
		return resends < maxResendsPastRetiring
	case resends > 0: // a request that breaks connections must not empty the pool
		return false
	case result.Delivery == wire.Refused:
		return true
	default:
		return result.Stale && (idempotent || result.Delivery == wire.Nothing)
	}
}

// bodyFacts are what is known when a response's body ends before its end.
type bodyFacts struct {
	callerGone bool // the caller gave up or closed the body
	callerSlow bool // the caller had kept the backend waiting, so that it may have timed out
	stalled    bool // the body has a known length, and the caller had waited long for more
}

// classifyCutShort takes the outcome that the response's head had.
func classifyCutShort(head upstream.Outcome, f bodyFacts) upstream.Outcome {
	if f.callerSlow || f.callerGone && !f.stalled {
		return head
	}
	return upstream.Failure
}
