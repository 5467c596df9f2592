package upstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/rota/rota"
)

var (
	errNoAttempts = fmt.Errorf("%w: no attempts left", ErrNoRetry)
	errNoBudget   = fmt.Errorf("%w: the retry budget is spent", ErrNoRetry)
	errNoFailover = fmt.Errorf("%w: too many members were unreachable", ErrNoRetry)
	errNoneLeft   = fmt.Errorf("%w: none left to try", ErrNoRetry)
	errFinished   = fmt.Errorf("%w: the lease is already finished", ErrNoRetry)
)

// Retry finishes l with o and leases a member not yet tried, waiting if those are
// all full. If there is no retry to be had, it returns l itself, still open, with
// the error: [ErrNoRetry] and its reason, [ErrClosed], the context's, or
// [ErrFull] if Config.MaxQueue callers wait already.
//
// A retry that has to wait first gives up l's place on its member. If the wait fails and
// another caller has taken that place, l no longer counts toward MaxInFlight or WaitDrained.
//
// After Unreachable, a retry spends neither an attempt nor the budget, since it
// put no load on anyone. Such retries stop after 256 members, or after about ten
// dial timeouts and at most 10 s. Whether the work is safe to repeat is for the
// caller to know.
func (l Lease[T]) Retry(ctx context.Context, o Outcome) (Lease[T], error) {
	a, open := l.edit(func(*leaseState) {})
	if !open {
		return l, errFinished
	}
	if err := ctx.Err(); err != nil {
		return l, err
	}
	g := l.slot.group
	now := g.clock.Now()
	this := a.past.then(l.listing.ID, o != Unreachable, now-a.leasedAt)
	if err := this.exhausted(g.cfg.MaxAttempts); err != nil {
		return l, err
	}
	if this.arrived && !g.retries.Spend(&g.traffic, now) {
		g.totals.budgetRefusals.Add(1)
		return l, errNoBudget
	}

	r := request[T]{key: a.key, past: this, session: a.session}
	next, err := g.try(&r)
	if errors.Is(err, ErrFull) {
		next, err = l.waitParked(ctx, r, o)
	}
	if err == nil {
		g.totals.retries.Add(1)
		l.Done(o)
		return next, nil
	}
	if this.arrived {
		g.retries.Refund(now)
	}
	if errors.Is(err, rota.ErrNoNodes) {
		err = errNoneLeft
	}
	return l, err
}

// waitParked gives up l's place on its member while it waits for another, or two
// retries could each hold the place that the other needs. If the wait fails it
// takes the place back, provided that there is still room.
func (l Lease[T]) waitParked(ctx context.Context, r request[T], o Outcome) (Lease[T], error) {
	g, n := l.slot.group, l.Node()
	var failure error
	was, open := l.edit(func(a *leaseState) { a.phase, failure = parked, l.takeCause(o) })
	if open && was.phase < recorded {
		n.setLastError(failure)
		g.recordOutcome(n, &was, o) // now, or new work would go on finding a dead member the only one with room
		g.endProbe(n, &was)
	}
	if open && was.phase != parked {
		g.leave(n, false)
	}
	next, err := g.wait(ctx, r)
	if err == nil {
		return next, nil
	}
	if _, ok := g.enter(n, r.session); ok {
		n.notPicks.Add(1)
		if was, open := l.edit(func(a *leaseState) { a.phase = recorded }); !open || was.phase != parked {
			g.leave(n, false)
			g.gate.Serve()
		}
	}
	return l, err
}
