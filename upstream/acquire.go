package upstream

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/admission"
)

// Acquire leases a member. While all fit members are full it waits its turn,
// until ctx ends, or returns [ErrFull] if Config.MaxQueue callers wait already. If
// no member is fit it tries the ejected ones and then those that are down, and only
// with none of those does it return [rota.ErrNoNodes]. [Check.Required] changes that.
//
// Waiters are served oldest first. But once the queue is so long that callers give up on
// work that has started, those who are too late to finish let the others go first.
//
// The caller must end the lease with [Lease.Done] or [Lease.Retry].
func (g *Group[T]) Acquire(ctx context.Context, key rota.Key) (Lease[T], error) {
	if err := ctx.Err(); err != nil {
		return Lease[T]{}, err
	}
	if g.shedder.Limiting() && g.sheds() {
		return Lease[T]{}, ErrShed
	}
	r := request[T]{key: key}
	lease, err := g.try(&r)
	if err != nil && errors.Is(err, ErrFull) {
		g.recordStrain()
		return g.wait(ctx, r)
	}
	return lease, err
}

// TryAcquire is [Group.Acquire] that returns [ErrFull] instead of waiting.
func (g *Group[T]) TryAcquire(key rota.Key) (Lease[T], error) {
	if g.shedder.Limiting() && g.sheds() {
		return Lease[T]{}, ErrShed
	}
	lease, err := g.try(&request[T]{key: key})
	if err != nil && errors.Is(err, ErrFull) {
		g.recordStrain()
	}
	return lease, err
}

// TryAcquireOther is [Group.TryAcquire] for a retry that something else has decided on,
// such as a gRPC retry policy. It leases a fit member whose ID is not in tried, or
// returns [rota.ErrNoNodes]. It applies neither MaxAttempts nor the retry budget.
func (g *Group[T]) TryAcquireOther(key rota.Key, tried []string) (Lease[T], error) {
	if g.shedder.Limiting() && g.sheds() { // no budget limits these retries
		return Lease[T]{}, ErrShed
	}
	r := request[T]{key: key, onlyFit: true}
	for _, id := range tried {
		r.past = r.past.then(id, true, 0)
	}
	lease, err := g.try(&r)
	if err == nil && r.past != nil {
		g.totals.retries.Add(1)
	}
	return lease, err
}

// placeOrWait is for a request that needs no picker.
func (g *Group[T]) placeOrWait(ctx context.Context, r request[T]) (Lease[T], error) {
	if g.gate.Waiting() == 0 {
		if lease, err := g.placeNow(&r); !errors.Is(err, ErrFull) {
			return lease, err
		}
	}
	return g.wait(ctx, r)
}

func (g *Group[T]) sheds() bool {
	if g.shedder.Admits(true) || g.router.closed() {
		return false
	}
	g.recordStrain()
	return true
}

// whyNot returns the error for a named member that gave no lease. n and s may be nil.
func (g *Group[T]) whyNot(n *Node[T], s *Session) error {
	switch {
	case g.router.closed():
		return ErrClosed
	case n != nil && (n.state() == Healthy || g.keeps(n, s)):
		return ErrFull
	case n != nil && n.status.Load().Pending:
		return errPending
	default:
		return rota.ErrNoNodes
	}
}

// request holds the inputs and progress of one Acquire or Retry.
type request[T any] struct {
	key    rota.Key
	past   *pastAttempt      // the latest; nil for a first attempt
	tier   *tier[T]          // where the picker chose
	first  *Node[T]          // what it chose
	waiter *admission.Waiter // nil unless it waits

	session *Session // may be nil

	origin  origin // picked, unless only first will do, or it races an earlier attempt
	onlyFit bool   // no last resort will do
}

// try leases a member without waiting.
func (g *Group[T]) try(r *request[T]) (Lease[T], error) {
	v := g.router.view.Load()
	if v == nil {
		return Lease[T]{}, ErrClosed
	}
	if r.past == nil && g.gate.Saturated() {
		return Lease[T]{}, ErrFull
	}
	now := g.clock.Now()
	if r.past == nil && len(v.tiers) > 0 { // a retry leaves the cursor alone
		if err := g.pickAt(v, r, now); err != nil {
			return Lease[T]{}, err
		}
	}
	if g.router.starved.Load() != nil && r.tier != nil {
		r.first = cmp.Or(g.router.starved.Swap(nil), r.first)
	}
	if g.gate.Waiting() > 0 {
		return g.placeAfterWaiters(*r)
	}
	if r.first != nil && g.gate.Open() { // the usual case, spared a call
		if lease, ok := g.admit(r.first, r, fit, now); ok {
			return lease, nil
		}
	}
	return g.place(r, now)
}

// pickAt makes a first choice that may depend on the time.
func (g *Group[T]) pickAt(v *view[T], r *request[T], now time.Duration) error {
	g.clock.Tick(now)
	if len(v.tiers) == 1 && g.cfg.SlowStart == 0 && !v.connecting {
		return v.tiers[0].pick(r)
	}
	err := g.router.tierFor(v, r.key).pick(r)
	if err == nil && len(v.tiers) > 1 {
		err = g.tryBackupTier(v, r, now)
	}
	switch {
	case r.first == nil:
	case g.cfg.SlowStart != 0 && g.router.tooCold(r.first, r.key, now):
		g.router.passOnCold(v, r)
	case v.connecting && g.router.avoids(r.first, r.tier, r.key):
		r.first = nil
	case g.cfg.Zone != "":
		g.router.spillIfSlow(v, r, now)
	}
	return err
}

func (g *Group[T]) placeNow(r *request[T]) (Lease[T], error) { return g.place(r, g.clock.Now()) }

// place leases the first choice, or else the best member that will do.
func (g *Group[T]) place(r *request[T], now time.Duration) (Lease[T], error) {
	if r.first != nil && (r.origin == pinned || !g.gate.Bounded() || g.gate.UnderBound(&r.first.room, r.tier.shareOf(r.first))) {
		if lease, ok := g.admit(r.first, r, fit, now); ok {
			return lease, nil
		}
	}
	if r.origin == pinned {
		return Lease[T]{}, g.whyNot(r.first, r.session)
	}
	if r.session != nil && r.past != nil {
		if lease, err := g.placeAgain(r, now); !errors.Is(err, rota.ErrNoNodes) {
			return lease, err
		}
	}
	for {
		v, changes := g.router.view.Load(), g.health.changes.Load()
		if v == nil {
			return Lease[T]{}, ErrClosed
		}
		n, met, err := g.fallback(v, r, now)
		if err == nil {
			if lease, ok := g.admit(n, r, met, now); ok {
				return lease, nil
			}
		} else if g.router.view.Load() == v && (errors.Is(err, ErrFull) || g.health.changes.Load() == changes) {
			return Lease[T]{}, g.explain(err, v)
		}
	}
}

// explain adds the cause if required checks have ruled out every member.
func (g *Group[T]) explain(err error, v *view[T]) error {
	if failure := g.checker.lastFailure.Load(); failure != nil && len(v.tiers) > 0 && errors.Is(err, rota.ErrNoNodes) {
		return *failure
	}
	return err
}

// fallback is the router's, but while the group is saturated it searches only the
// members that may have room.
func (g *Group[T]) fallback(v *view[T], r *request[T], now time.Duration) (*Node[T], standard, error) {
	if r.past != nil || !g.gate.Limited() {
		return g.router.fallback(v, r, &g.gate, now)
	}
	if nodes, lowest, known := g.gate.Vacancies(func(n *Node[T], s standard) bool { return n.meets(n.state(), s) }); known {
		if n, met := g.router.fallbackAmong(nodes, lowest, v, r, &g.gate, now); n != nil {
			return n, met, nil
		}
		return nil, lowest, ErrFull
	}
	n, met, err := g.router.fallback(v, r, &g.gate, now)
	if errors.Is(err, ErrFull) {
		// Search once more with the releases being recorded, so that none is missed.
		round := g.gate.RecordVacancies()
		if n, met, err = g.router.fallback(v, r, &g.gate, now); errors.Is(err, ErrFull) && g.router.view.Load() == v {
			g.gate.ConfirmFull(round, met)
		}
	}
	return n, met, err
}
