package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/attempt"
)

var (
	errNoBudget = fmt.Errorf("%w: the retry budget is spent", ErrNoRetry)
	errNoneLeft = fmt.Errorf("%w: none left to try", ErrNoRetry)
	errFinished = fmt.Errorf("%w: the lease is already finished", ErrNoRetry)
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
// dial timeouts and at most 10 s. Under Config.RetryFor they then start again, after a
// pause. Whether the work is safe to repeat is for the caller to know.
func (l Lease[T]) Retry(ctx context.Context, o Outcome) (Lease[T], error) {
	next, err := l.retry(ctx, o)
	return Lease[T]{next}, err
}

func (l lease) retry(ctx context.Context, o Outcome) (lease, error) {
	a, r, open := l.next()
	if !open {
		return l, errFinished
	}
	if err := ctx.Err(); err != nil {
		return l, err
	}
	g := l.slot.group
	now := g.clock.Now()
	this := a.Past.Then(l.listing.ID, o != Unreachable, now-a.LeasedAt)
	r.Past = this
	keepsTrying := this.ReachedNone() && g.timeLeft(&r) > 0
	exhausted := this.Exhausted(g.limitsOf(r.rules).maxAttempts)
	switch {
	case exhausted != nil && !keepsTrying:
		return l, fmt.Errorf("%w: %w", ErrNoRetry, exhausted)
	case this.Arrived() && !g.budgets.Spend(attempt.Retry, now):
		return l, errNoBudget
	}

	next, err := lease{}, rota.ErrNoNodes
	if exhausted == nil {
		next, err = g.try(&r)
	}
	if errors.Is(err, ErrFull) || keepsTrying && errors.Is(err, rota.ErrNoNodes) {
		next, err = l.whileParked(o, r.Session, func() (lease, error) { return g.awaitRetry(ctx, r, err) })
	}
	if err == nil {
		g.budgets.Made(attempt.Retry)
		l.done(o)
		return next, nil
	}
	if this.Arrived() {
		g.budgets.Refund(attempt.Retry, now)
	}
	if errors.Is(err, rota.ErrNoNodes) {
		err = cmp.Or(ctx.Err(), errNoneLeft)
	}
	return l, err
}

// awaitRetry waits for room, or for a member to come back, as err says.
func (g *core) awaitRetry(ctx context.Context, r request, err error) (l lease, _ error) {
	if errors.Is(err, ErrFull) {
		l, err = g.wait(ctx, r)
	}
	if err == nil || !r.Past.ReachedNone() {
		return l, err
	}
	r.Past = attempt.AfterPause()
	return g.keepTrying(ctx, r, err, g.placeOrWait)
}

// whileParked gives up l's place on its member while it waits for another, or two
// retries could each hold the place that the other needs. If the wait fails it
// takes the place back, provided that there is still room.
func (l lease) whileParked(o Outcome, s *attempt.Session, wait func() (lease, error)) (lease, error) {
	g, n := l.slot.group, l.listing.Node
	var cause error
	was, open := l.edit(func(a *attempt.State) { a.Phase, cause = attempt.Parked, l.slot.TakeCause(l.generation) })
	if open && was.Phase < attempt.Recorded {
		g.record(n, &was, o, cause) // now, or new work would go on finding a dead member the only one with room
		g.endProbe(n, &was)
	}
	if open && was.Phase != attempt.Parked {
		g.leave(n, false)
	}
	next, err := wait()
	if err == nil {
		return next, nil
	}
	if _, ok := g.enter(n, s); ok {
		n.Counts.NotPicks.Add(1)
		if was, open := l.edit(func(a *attempt.State) { a.Phase = attempt.Recorded }); !open || was.Phase != attempt.Parked {
			g.leave(n, false)
			g.gate.Serve()
		}
	}
	return l, err
}
