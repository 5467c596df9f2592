package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/upstream/internal/attempt"
)

// Duplicate waits until l's work should also be sent to another member, and then
// leases one that is fit, untried and has room. l stays open. Run both, take the
// first success, and finish the other with [Canceled]; but see [Lease.Replaces]. Use it only
// for work that is safe to run twice at once, and end ctx when l's own answer has come.
//
// A hedge is due after the delay of Config.Hedge, and spends that budget. A rescue is
// due when l's member is found to hang, and spends the retry budget. An exempt lease is
// rescued only from a member that is down. The error is
// the context's, or [ErrNoRetry] with the reason why there can be no duplicate.
func (l Lease[T]) Duplicate(ctx context.Context) (second Lease[T], hedge bool, err error) {
	second.lease, hedge, err = l.awaitDuplicate(ctx, true)
	return second, hedge, err
}

// Rescue is [Lease.Duplicate] with no hedge, for work that should reach a second member only if
// the first hangs.
func (l Lease[T]) Rescue(ctx context.Context) (Lease[T], error) {
	second, _, err := l.awaitDuplicate(ctx, false)
	return Lease[T]{second}, err
}

// Replaces reports whether l is a rescue that should not run for long beside the lease that it came from.
// It is so if over half of its member's MaxInFlight is in use: if the work itself is what hangs, it
// would hold two of the few places. Cancel the first attempt once l has lasted about 50 ms. Until
// then l may be refused, and the first is the better chance.
func (l Lease[T]) Replaces() bool {
	a, _ := l.read()
	return a.Replaces
}

func (l lease) awaitDuplicate(ctx context.Context, mayHedge bool) (second lease, hedge bool, err error) {
	a, open := l.read()
	if !open {
		return second, false, errFinished
	}
	g, n := l.slot.group, l.listing.Node
	var hedgeDue <-chan time.Time
	if delay := g.budgets.HedgeDelay(); mayHedge && delay != 0 && !a.Raced() && a.Session == nil {
		hedgeDue = time.After(a.Wait.SentAt + delay - g.clock.Now())
	}
	for {
		var again <-chan time.Time
		changed := n.NextChange()
		if a, open = l.read(); !open {
			return second, false, errFinished
		}
		switch at, now := g.monitor.RescueAt(n, &a), g.clock.Now(); {
		case at > now:
			again = time.After(at - now)
		case at != 0:
			second, err = l.duplicate(ctx, attempt.Rescue)
			if !errors.Is(err, errNoBudget) && !errors.Is(err, errNoneLeft) || errors.Is(err, ErrClosed) {
				return second, false, err
			}
			again = time.After(g.monitor.SilenceLimit(n)) // there may be budget, or a member with room, by then
		}
		select {
		case <-again:
		case <-hedgeDue:
			if second, err = l.duplicate(ctx, attempt.Hedge); err == nil {
				return second, true, nil
			}
		case <-changed:
		case <-ctx.Done():
			return second, false, ctx.Err()
		}
	}
}

// duplicate waits for room only if it is to replace l. A group with no room has none to spare.
func (l lease) duplicate(ctx context.Context, kind attempt.Kind) (lease, error) {
	a, r, open := l.next()
	if !open || !a.Waiting() && (a.Phase != attempt.Exempt || kind == attempt.Hedge) {
		return lease{}, errFinished
	}
	g := l.slot.group
	now, this := g.clock.Now(), a.Past.Then(l.listing.ID, true, 0)
	switch err := this.Exhausted(g.limitsOf(r.rules).maxAttempts); {
	case err != nil:
		return lease{}, fmt.Errorf("%w: %w", ErrNoRetry, err)
	case g.shedder.Limiting() && !g.shedder.HasRoom():
		return lease{}, errors.Join(errNoneLeft, ErrShed)
	case !g.budgets.Spend(kind, now):
		return lease{}, errNoBudget
	}
	r.Past, r.OnlyFit, r.Origin = this, true, attempt.Duplicated
	r.replaces = kind == attempt.Rescue && l.listing.Node.Hang() != nil
	second, err := g.place(&r, now)
	if r.replaces && errors.Is(err, ErrFull) {
		second, err = g.wait(ctx, r)
	}
	if err != nil {
		g.budgets.Refund(kind, now)
		return second, errors.Join(errNoneLeft, err)
	}
	g.budgets.Made(kind)
	// Each attempt's history has the other, so that a retry of either repeats neither.
	beside := a.Past.Beside(second.listing.ID)
	l.edit(func(a *attempt.State) { a.Past = beside })
	return second, nil
}
