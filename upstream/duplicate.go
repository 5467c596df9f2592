package upstream

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/budget"
	"github.com/rota/rota/upstream/internal/load"
)

const (
	// The automatic delay aims at this part of the budget. The rest is for bursts, so
	// that the budget is seldom spent when a really slow attempt needs it.
	hedgeAim = 0.8
	// Below this, a delay would measure the scheduler and not the member.
	leastHedgeDelay = time.Millisecond
)

// A hedger decides when to hedge, and whether the group can afford it.
type hedger struct {
	fixedDelay time.Duration
	budget     budget.Budget
	latency    load.Quantile
}

func (h *hedger) init(cfg Hedge) {
	h.fixedDelay, h.budget.Ratio, h.latency.Above = cfg.Delay, cfg.Ratio, hedgeAim*cfg.Ratio
}

func (h *hedger) sample(latency time.Duration) {
	if h.budget.Ratio != 0 && h.fixedDelay == 0 {
		h.latency.Add(latency)
	}
}

// delay returns 0 if hedging is off, or the latency is not known yet.
func (h *hedger) delay() time.Duration {
	switch measured := h.latency.Get(); {
	case h.budget.Ratio == 0:
		return 0
	case measured == 0:
		return h.fixedDelay
	default:
		return max(measured, leastHedgeDelay)
	}
}

// Duplicate waits until l's work should also be sent to another member, and then
// leases one that is fit, untried and has room. l stays open. Run both, take the
// first success, and finish the other with [Canceled]. Use it only for work that is
// safe to run twice at once, and end ctx when l's own answer has come.
//
// A hedge is due after the delay of Config.Hedge, and spends that budget. A rescue is
// due when l's member is found to hang, and spends the retry budget. An exempt lease is
// rescued only from a member that is down. The error is
// the context's, or [ErrNoRetry] with the reason why there can be no duplicate.
func (l Lease[T]) Duplicate(ctx context.Context) (second Lease[T], hedge bool, err error) {
	return l.awaitDuplicate(ctx, true)
}

// Rescue is [Lease.Duplicate] with no hedge, for work that should reach a second member only if
// the first hangs.
func (l Lease[T]) Rescue(ctx context.Context) (Lease[T], error) {
	second, _, err := l.awaitDuplicate(ctx, false)
	return second, err
}

func (l Lease[T]) awaitDuplicate(ctx context.Context, mayHedge bool) (second Lease[T], hedge bool, err error) {
	a, open := l.edit(func(*leaseState) {})
	if !open {
		return second, false, errFinished
	}
	g, n := l.slot.group, l.Node()
	var hedgeDue <-chan time.Time
	if delay := g.hedger.delay(); mayHedge && delay != 0 && !a.raced() && a.origin != pinned && a.session == nil {
		hedgeDue = time.After(delay - g.waited(&a))
	}
	for {
		var again <-chan time.Time
		changed := n.nextChange()
		if a, open = l.edit(func(*leaseState) {}); !open {
			return second, false, errFinished
		}
		g.testIfStarved(n, &a)
		status, limit := n.status.Load(), g.silenceLimit(n)
		down := State(status.State) == Down
		hangs := status.Silent || State(status.State) == Draining && n.kept.hangs.Load()
		switch {
		case hangs && g.keeps(n, a.session):
			again = time.After(n.kept.until.Get() - g.clock.Now())
		// A member that fails its checks may only be shutting down, and answer yet.
		case hangs && a.waiting(), down && g.waited(&a) >= limit:
			second, err = l.duplicate(&g.retries, &g.totals.rescues, down)
			if !errors.Is(err, errNoBudget) && !errors.Is(err, ErrFull) {
				return second, false, err
			}
			again = time.After(limit) // there may be budget or room by then
		case down, g.router.policy.followsLoad && a.waiting():
			again = time.After(limit / 4)
		}
		select {
		case <-again:
		case <-hedgeDue:
			if second, err = l.duplicate(&g.hedger.budget, &g.totals.hedges, false); err == nil {
				return second, true, nil
			}
		case <-changed:
		case <-ctx.Done():
			return second, false, ctx.Err()
		}
	}
}

// testIfStarved is for a policy that follows load. That stops choosing a member that hangs
// before it has left enough attempts unanswered to be judged. So while one of its attempts
// is overdue and its peers answer, it is given the next request.
func (g *Group[T]) testIfStarved(n *Node[T], a *leaseState) {
	if !g.router.policy.followsLoad || g.cfg.Ejection.Disabled || !a.waiting() || !n.state().fit() {
		return
	}
	quietSince := max(a.wait.SentAt, n.meter.AnsweredAt())
	switch {
	case n.meter.Tested():
		g.ejectIfSilent(n)
	case g.latency.NewestAnswered()-quietSince >= g.silenceLimit(n)/2:
		g.router.starved.Store(n)
	}
}

func (g *Group[T]) waited(a *leaseState) time.Duration { return g.clock.Now() - a.wait.SentAt }

// duplicate never waits: a group with no room has none to spare.
func (l Lease[T]) duplicate(pays *budget.Budget, count *atomic.Uint64, evenIfExempt bool) (Lease[T], error) {
	a, open := l.edit(func(*leaseState) {})
	if !open || !a.waiting() && (a.phase != exempt || !evenIfExempt) {
		return Lease[T]{}, errFinished
	}
	g := l.slot.group
	now, this := g.clock.Now(), a.past.then(l.listing.ID, true, 0)
	switch err := this.exhausted(g.cfg.MaxAttempts); {
	case err != nil:
		return Lease[T]{}, err
	case g.shedder.Limiting() && !g.shedder.Admits(false):
		return Lease[T]{}, errors.Join(errNoneLeft, ErrShed)
	case !pays.Spend(&g.traffic, now):
		g.totals.budgetRefusals.Add(1)
		return Lease[T]{}, errNoBudget
	}
	second, err := g.place(&request[T]{key: a.key, past: this, session: a.session, onlyFit: true, origin: duplicated}, now)
	if err != nil {
		pays.Refund(now)
		return second, errors.Join(errNoneLeft, err)
	}
	count.Add(1)
	// Each attempt's history has the other, so that a retry of either repeats neither.
	later := a.past.then(second.listing.ID, true, 0)
	later.later = true
	l.edit(func(a *leaseState) { a.past = later })
	return second, nil
}
