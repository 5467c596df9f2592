package admission

import "time"

// In a queue that is too long, the oldest waiter starts just before its caller gives up. All
// work is then wasted. So the queue learns how much time an attempt needs and how long callers
// wait. It learns only from losses, and while there are none its order does not change.

// What was learned is forgotten after this long with no loss, or after ten times the time needed.
const lessonsLast = 10 * time.Second

type lateness struct {
	needed   time.Duration // by an attempt; 0 if no waiter has started too late
	callers  time.Duration // after which they give up before any deadline; 0 if none has
	lastLoss time.Duration
}

// gaveUp learns from a caller that has left, in the queue or after it.
func (p *lateness) gaveUp(w *Waiter, usual, now time.Duration) {
	p.forgetIfOld(now)
	p.lastLoss = now
	switch after := now - w.arrived; {
	case after < usual: // it could not have been served in any order
	case w.deadline != 0 && now >= w.deadline-after/16: // its deadline says nothing about other callers
	case p.callers == 0:
		p.callers = after
	default:
		p.callers += (after - p.callers) / 8
	}
}

// ranOut learns from an attempt that was given up. Attempts need somewhat more time than it
// had. If it had twice the usual time, time was not what it lacked.
func (p *lateness) ranOut(after, usual, now time.Duration) {
	if after < 2*usual || usual == 0 {
		p.needed, p.lastLoss = max(p.needed, after+after/10, usual/4), now
	}
}

func (p *lateness) forgetIfOld(now time.Duration) {
	if now-p.lastLoss > max(lessonsLast, 10*p.needed) {
		*p = lateness{}
	}
}

// tooLate reports whether a waiter should let the others go first.
func (p *lateness) tooLate(w *Waiter, now time.Duration) bool {
	if p.forgetIfOld(now); p.needed == 0 {
		return false
	}
	if w.deadline != 0 && w.deadline-now < p.needed {
		return true
	}
	if waits := max(p.callers, w.proven); p.callers != 0 && w.arrived+waits-now < p.needed {
		w.outstaysAt = max(w.arrived+waits, now) + waits/8
		return true
	}
	return false
}

// outstayed reports whether a late waiter is still there after callers usually give up. It is
// then taken to wait twice as long, so that an impatient client cannot starve the others.
func (w *Waiter) outstayed(now time.Duration) bool {
	if now < w.outstaysAt {
		return false
	}
	w.proven = 2 * (now - w.arrived)
	return true
}
