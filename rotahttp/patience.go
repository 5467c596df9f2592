package rotahttp

import (
	"sync"
	"time"
)

// patience times the backend until it responds, and leaves out the time for which
// it is the caller who keeps everybody waiting.
type patience struct {
	mu      sync.Mutex
	lease   lease
	limit   time.Duration
	timeout *time.Timer // nil for a long poll, and once over
	excuse  *time.Timer // nil unless an upload is in progress
	expired bool
}

// briefUpload is how long an upload may take and still be treated as part of the
// wait for an answer. Excusing every one would let a stream of small POSTs past
// the limit of one attempt on a backend that is on probation.
const briefUpload = 2 * time.Millisecond

func (p *patience) begin(a *attempt, limit time.Duration, longPoll bool) {
	if longPoll {
		a.lease.Exempt()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lease, p.limit = a.lease, limit
	p.timeout = time.AfterFunc(limit, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.timeout != nil {
			p.expired = true
			a.cancel(errTimeout)
		}
	})
	if a.body != nil {
		p.excuse = time.AfterFunc(briefUpload, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.excuse != nil {
				p.lease.Exempt()
			}
		})
	}
}

// pause is called when the backend has taken all of the body that there is so far.
func (p *patience) pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timeout != nil {
		p.timeout.Stop()
	}
}

// restart is called when the backend is given more of the body, or the last of it.
func (p *patience) restart(last bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timeout != nil {
		p.timeout.Reset(p.limit)
	}
	if last && p.excuse != nil {
		p.excuse.Stop()
		p.excuse = nil
		p.lease.Expect()
	}
}

// end reports whether the wait ended in time.
func (p *patience) end() (inTime bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, timer := range [...]*time.Timer{p.timeout, p.excuse} {
		if timer != nil {
			timer.Stop()
		}
	}
	p.timeout, p.excuse = nil, nil
	return !p.expired
}
