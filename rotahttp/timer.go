package rotahttp

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
)

var (
	errTimeout       = fmt.Errorf("no response in time: %w", os.ErrDeadlineExceeded)
	errBodyTimeout   = fmt.Errorf("the response's body was silent for too long: %w", os.ErrDeadlineExceeded)
	errClientStalled = errors.New("the client stopped sending its body")
)

// briefUpload is how long an upload may take and still count as part of the wait
// for an answer. Exempting every upload would let a stream of small POSTs past the
// limit of one attempt on a backend that is being probed.
const briefUpload = 2 * time.Millisecond

// A waitTimer aborts an exchange whose response does not begin in time. During an
// upload, the backend and the client take turns, and each has its own limit. The
// zero waitTimer never aborts.
type waitTimer struct {
	exchange        *wire.Exchange
	lease           lease
	backend, client time.Duration // the limits; a client limit of 0 is none

	// onSlow, if set, is called once the whole request has waited for slowAfter. It
	// shares the timeout's timer, so that a quick request pays nothing for it.
	onSlow    func()
	slowAfter time.Duration

	mu        sync.Mutex  // guards the rest
	timeout   *time.Timer // nil once stopped
	exempt    *time.Timer // nil unless an upload is in progress
	onClient  bool        // it is the client's turn
	uploading bool
	slowNext  bool      // the timer is set for slowAfter
	turnStart time.Time // set only while uploading
	expired   error
}

func (t *waitTimer) start(x *wire.Exchange, l lease, backend, client time.Duration, uploading bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exchange, t.lease, t.backend, t.client, t.uploading = x, l, backend, client, uploading
	t.timeout = time.AfterFunc(t.nextWait(!uploading), t.fire)
	if uploading {
		t.exempt = time.AfterFunc(briefUpload, t.exemptLease)
	}
}

// nextWait returns the time to give the backend. It needs t.mu.
func (t *waitTimer) nextWait(allSent bool) time.Duration {
	if t.slowNext = allSent && t.onSlow != nil && t.slowAfter < t.backend; t.slowNext {
		return t.slowAfter
	}
	return t.backend
}

func (t *waitTimer) fire() {
	if onSlow := t.expire(); onSlow != nil {
		onSlow()
	}
}

// expire aborts the exchange, or returns onSlow if that is what is due.
func (t *waitTimer) expire() (onSlow func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timeout != nil && t.slowNext {
		onSlow, t.onSlow, t.slowNext = t.onSlow, nil, false
		t.timeout.Reset(t.backend - t.slowAfter)
		return onSlow
	}
	limit, cause := t.backend, errTimeout
	if t.onClient {
		limit, cause = t.client, errClientStalled
	}
	// The turn may have changed between the timer's firing and this call.
	if t.timeout != nil && limit > 0 && (!t.uploading || time.Since(t.turnStart) >= limit) {
		t.expired = cause
		t.exchange.Abort(cause)
	}
	return nil
}

func (t *waitTimer) exemptLease() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.exempt != nil {
		t.lease.Exempt()
	}
}

// waitForClient is called when the backend has taken all of the body so far.
func (t *waitTimer) waitForClient() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowNext = false
	t.beginTurn(true, t.client)
}

// waitForBackend is called when the backend is given more of the body, or the last of it.
func (t *waitTimer) waitForBackend(last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.beginTurn(false, t.nextWait(last || !t.uploading))
	if last && t.exempt != nil {
		t.exempt.Stop()
		t.exempt = nil
		t.lease.Expect()
	}
}

// beginTurn needs t.mu.
func (t *waitTimer) beginTurn(onClient bool, limit time.Duration) {
	if t.onClient = onClient; t.timeout == nil {
		return
	}
	if t.turnStart = time.Now(); limit > 0 {
		t.timeout.Reset(limit)
	} else {
		t.timeout.Stop()
	}
}

func (t *waitTimer) waitingForClient() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.onClient
}

// stop returns the timeout's error if the timer has aborted the exchange.
func (t *waitTimer) stop() (expired error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, timer := range [...]*time.Timer{t.timeout, t.exempt} {
		if timer != nil {
			timer.Stop()
		}
	}
	t.timeout, t.exempt = nil, nil
	return t.expired
}
