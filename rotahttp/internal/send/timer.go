package send

import (
	"math"
	"sync"
	"time"
)

// briefUpload is how long an upload may take and still count as part of the wait
// for an answer. Exempting every upload would let a stream of small POSTs past the
// limit of one attempt on a backend that is being probed.
const briefUpload = 2 * time.Millisecond

// waitLimits are the times that a waitTimer keeps. Each may be zero, for none.
type waitLimits struct {
	backend, client time.Duration // for one turn of each
	slow            time.Duration // after which a whole request is watched for a duplicate
	giveUpAt        time.Time
}

// A waitTimer aborts an attempt whose response does not begin in time. During an
// upload, the backend and the client take turns, and each has its own limit. The
// zero waitTimer never aborts.
type waitTimer struct {
	attempt *attempt

	mu     sync.Mutex // guards the rest
	limits waitLimits
	// alarm is set for the earliest time that matters. It may ring for a turn that has
	// just ended, so only those times decide what happens.
	alarm            *time.Timer // nil once stopped
	turnEnds, slowAt time.Time   // zero if there is none
	exempt           *time.Timer // nil unless an upload is in progress
	upload           *upload     // the one whose reads change the turn; may be nil
	onClient         bool        // it is the client's turn
	expired          error
}

func (t *waitTimer) start(a *attempt, limits waitLimits) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempt, t.limits, t.upload = a, limits, a.upload
	t.alarm = time.AfterFunc(t.planTurn(t.upload == nil), t.onAlarm)
	if t.upload != nil {
		t.exempt = time.AfterFunc(briefUpload, t.exemptLease)
	}
}

// restart gives the backend a new turn, for a resend.
func (t *waitTimer) restart(u *upload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.upload = u
	t.beginTurn(false, u == nil)
}

// beginTurn needs t.mu.
func (t *waitTimer) beginTurn(onClient, allSent bool) {
	if t.onClient = onClient; t.alarm != nil {
		t.alarm.Reset(t.planTurn(allSent))
	}
}

// planTurn sets the times of a turn that begins now, and returns the alarm's. It needs t.mu.
func (t *waitTimer) planTurn(allSent bool) time.Duration {
	now, limit := time.Now(), t.limits.backend
	if t.onClient {
		limit = t.limits.client
	}
	if t.turnEnds, t.slowAt = (time.Time{}), (time.Time{}); limit > 0 {
		t.turnEnds = now.Add(limit)
	}
	if allSent && t.limits.slow > 0 {
		t.slowAt = now.Add(t.limits.slow)
	}
	return t.untilAlarm(now)
}

// untilAlarm needs t.mu.
func (t *waitTimer) untilAlarm(now time.Time) time.Duration {
	wait := time.Duration(math.MaxInt64)
	for _, at := range [...]time.Time{t.turnEnds, t.slowAt, t.limits.giveUpAt} {
		if !at.IsZero() {
			wait = min(wait, at.Sub(now))
		}
	}
	return wait
}

func (t *waitTimer) onAlarm() {
	slow, aborted := t.check()
	aborted.close() // net/http's HTTP/1 transport, as a Base, returns only when its read of the body has
	if slow {
		t.attempt.call.race.watch(t.attempt)
	}
}

// check aborts the attempt if its time is up, and then returns its upload, if any. It reports
// true, once, when the attempt is slow.
func (t *waitTimer) check() (slow bool, aborted *upload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.alarm == nil || t.expired != nil:
		return false, nil
	case expired(t.turnEnds) && t.onClient:
		t.expired = ErrClientStalled
	case expired(t.turnEnds):
		t.expired = errNoResponse
	case expired(t.limits.giveUpAt):
		t.expired = errOutOfTime
	default:
		if slow = expired(t.slowAt); slow {
			t.limits.slow, t.slowAt = 0, time.Time{}
		}
		t.alarm.Reset(t.untilAlarm(time.Now()))
		return slow, nil
	}
	t.attempt.exchange.Abort(t.expired)
	return false, t.upload
}

func expired(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

func (t *waitTimer) exemptLease() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.exempt != nil {
		t.attempt.lease.Exempt()
	}
}

// waitForClient is called when the backend has taken all of u so far.
func (t *waitTimer) waitForClient(u *upload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.follows(u) {
		t.beginTurn(true, false)
	}
}

// waitForBackend is called when the backend is given more of u, or the last of it.
func (t *waitTimer) waitForBackend(u *upload, last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.follows(u) {
		return
	}
	t.beginTurn(false, last)
	if last && t.exempt != nil {
		t.exempt.Stop()
		t.exempt = nil
		t.attempt.lease.Expect()
	}
}

// follows is false for an upload that is closed, or that a resend has replaced. It needs t.mu.
func (t *waitTimer) follows(u *upload) bool {
	return (t.upload == nil || t.upload == u) && !u.closed.Load()
}

func (t *waitTimer) waitingForClient() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.onClient
}

// stop returns the timeout's error if the timer has aborted the exchange.
func (t *waitTimer) stop() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, timer := range [...]*time.Timer{t.alarm, t.exempt} {
		if timer != nil {
			timer.Stop()
		}
	}
	t.alarm, t.exempt = nil, nil
	return t.expired
}
