package rotahttp

import (
	"context"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/panics"
)

// A request waits this long before it asks the group about a duplicate. No backend
// is found to hang sooner than the first, and no hedge is due sooner than the second.
const rescueCheck, hedgeCheck = 50 * time.Millisecond, time.Millisecond

// A race is an attempt's contest with its duplicate, which is a rescue or a hedge.
// The attempt stays on its own goroutine, and the duplicate runs on another.
type race struct {
	runner panics.Relay

	mu          sync.Mutex // guards the rest
	over        bool       // the attempt has its verdict, so no duplicate may start
	stopWaiting context.CancelFunc
	duplicate   *attempt // the one that is running, or that has a verdict to compare
	won         bool     // by the duplicate
}

// good reports whether the attempt has an answer that no other could improve on.
func (a *attempt) good() bool { return a.response != nil && a.verdict == verdict{} }

// sendRaced sends an attempt, and a duplicate if one becomes due. It returns the first
// that is good, or else the last to fail. It has dealt with the others.
func (c *call) sendRaced(a *attempt) *attempt {
	if !c.repeatable || c.longPoll || c.cfg.DisableRescue {
		c.send(a)
		return a
	}
	a.timer.onSlow, a.timer.slowAfter = func() { c.startDuplicates(a) }, rescueCheck
	if c.cfg.Group.Hedge.Ratio != 0 {
		a.timer.slowAfter = hedgeCheck
	}
	r, returned := &a.race, false
	defer func() {
		if !returned { // one of the user's functions has panicked
			a.abort()
			r.runner.Wait()
			r.duplicate.discard()
			a.discard()
		}
	}()
	c.send(a)
	winner := c.settle(a)
	returned = true
	return winner
}

// settle ends the race of an attempt that has its verdict.
func (c *call) settle(a *attempt) (winner *attempt) {
	r := &a.race
	running, lost := r.end()
	switch {
	case running == nil:
	case lost:
		a.discard()
	case a.good():
		running.abort()
	default:
		c.setAside(a) // a quick failure does not beat an answer that is still to come
	}
	r.runner.Wait()
	r.runner.Repanic()
	if running != nil && (lost || !a.good()) {
		return r.duplicate
	}
	r.duplicate.discard()
	return a
}

// end lets no more duplicates start. It returns the one that has started, if any.
func (r *race) end() (duplicate *attempt, won bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over = true; r.stopWaiting != nil {
		r.stopWaiting()
	}
	return r.duplicate, r.won
}

// abort stops an attempt that has lost, with its own duplicates.
func (a *attempt) abort() {
	for ; a != nil; a, _ = a.race.end() {
		a.exchange.Abort(errDiscarded)
	}
}

// startDuplicates is called when an attempt has waited a while.
func (c *call) startDuplicates(a *attempt) {
	r := &a.race
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over {
		return
	}
	var ctx context.Context
	ctx, r.stopWaiting = context.WithCancel(c.request.Context())
	r.runner.Go(func() {
		for c.runDuplicate(ctx, a) {
		}
	})
}

// runDuplicate waits until a duplicate is due, and sends it. It reports whether the
// duplicate failed while the attempt still waits, so that another is worth having.
func (c *call) runDuplicate(ctx context.Context, a *attempt) (again bool) {
	if !c.body.canOpen() {
		return false
	}
	l, hedge, err := a.lease.Duplicate(ctx)
	if err != nil {
		return false
	}
	// Only now: an open reader would hold back a resend of the first attempt.
	d, r := &attempt{lease: l, hedge: hedge}, &a.race
	var opened bool
	if d.upload, opened = c.body.open(); !opened || !r.enter(d) {
		d.discard()
		return false
	}
	c.mu.Lock()
	c.hedged, c.rescued = c.hedged || hedge, c.rescued || !hedge
	c.mu.Unlock()

	d = c.sendRaced(d)
	won, dropped := r.finish(d)
	if won {
		a.exchange.Abort(errDiscarded)
	} else if dropped {
		c.setAside(d)
	}
	return dropped
}

func (r *race) enter(d *attempt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.duplicate = d
	}
	return !r.over
}

// finish takes a duplicate's verdict. Once the race is over, settle judges instead.
func (r *race) finish(d *attempt) (won, dropped bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.duplicate, r.won, dropped = d, !r.over && d.good(), !r.over && !d.good()
	if dropped {
		r.duplicate = nil
	}
	return r.won, dropped
}
