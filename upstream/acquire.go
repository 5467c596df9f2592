package upstream

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/route"
)

// Acquire leases a member. While all fit members are full it waits its turn,
// until ctx ends, or returns [ErrFull] if Config.MaxQueue callers wait already. If
// no member is fit it tries the ejected ones and then those that are down, and only
// with none of those does it return [rota.ErrNoNodes]. [Check.Required] and
// Config.RetryFor change that.
//
// Waiters are served by [Rules.Criticality], and then oldest first. But once the queue is so long that callers give up on
// work that has started, those who are too late to finish let the others go first.
//
// The caller must end the lease with [Lease.Done] or [Lease.Retry].
func (g *Group[T]) Acquire(ctx context.Context, key rota.Key) (Lease[T], error) {
	r := request{Request: route.Request{Key: key}}
	if g.wider != nil {
		g.applyRules(&r)
	}
	l, err := g.acquire(ctx, &r)
	if err != nil && r.began != 0 {
		l, err = g.keepTrying(ctx, r, err, func(ctx context.Context, r request) (lease, error) { return g.acquire(ctx, &r) })
	}
	return Lease[T]{l}, err
}

// TryAcquire is [Group.Acquire] that returns [ErrFull] instead of waiting.
func (g *Group[T]) TryAcquire(key rota.Key) (Lease[T], error) {
	r := request{Request: route.Request{Key: key}}
	if g.wider != nil {
		g.applyRules(&r)
	}
	l, err := g.tryFirst(&r)
	return Lease[T]{l}, err
}

// TryAcquireOther is [Group.TryAcquire] for a retry that something else has decided on,
// such as a gRPC retry policy. It leases a fit member whose ID is not in tried, or
// returns [rota.ErrNoNodes]. It applies neither MaxAttempts nor the retry budget.
func (g *Group[T]) TryAcquireOther(key rota.Key, tried []string) (Lease[T], error) {
	r := request{Request: route.Request{Key: key, OnlyFit: true}}
	if g.wider != nil {
		g.applyRules(&r)
	}
	for _, id := range tried {
		r.Past = r.Past.Then(id, true, 0)
	}
	l, err := g.tryFirst(&r) // no budget limits these retries, so Shed does
	if err == nil && r.Past != nil {
		g.budgets.Made(attempt.Retry)
	}
	return Lease[T]{l}, err
}

// request holds the inputs and progress of one Acquire or Retry.
type request struct {
	route.Request
	rules    rules             // may be nil
	began    time.Duration     // when the work first asked for a member; 0 until then
	waiter   *admission.Waiter // nil unless it waits
	version  uint64            // the router's, when a session's member was chosen
	replaces bool              // see Lease.Replaces
}

func (g *core) acquire(ctx context.Context, r *request) (lease, error) {
	if err := ctx.Err(); err != nil {
		return lease{}, err
	}
	l, err := g.tryFirst(r)
	if err != nil && mayWait(err) {
		r.began = cmp.Or(r.began, g.clock.Now())
		return g.wait(ctx, *r)
	}
	return l, err
}

// mayWait reports whether a wait may bring the lease that a request has been refused.
func mayWait(err error) bool { return errors.Is(err, ErrFull) && !errors.Is(err, ErrShed) }

// tryFirst is try for new work.
func (g *core) tryFirst(r *request) (lease, error) {
	if g.shedder.Limiting() && !g.admitsUnderLimit(r) {
		return lease{}, g.refuse()
	}
	l, err := g.try(r)
	if err != nil && errors.Is(err, ErrFull) && r.Only == nil {
		g.monitor.Overloaded()
	}
	return l, err
}

// try leases a member without waiting.
func (g *core) try(r *request) (lease, error) {
	if g.router.Closed() {
		return lease{}, ErrClosed
	}
	if r.Past == nil && r.Only == nil && g.gate.Saturated() {
		return lease{}, ErrFull
	}
	now := g.clock.Now()
	if r.began == 0 {
		r.began = now
	}
	if r.Past == nil && r.First == nil { // a retry leaves the cursor alone
		if err := g.router.Pick(&r.Request, now); err != nil {
			return lease{}, err
		}
	}
	if g.gate.Waiting() > 0 {
		return g.placeAfterWaiters(*r)
	}
	if r.First != nil && g.gate.Open() { // the usual case, spared a call
		if l, ok := g.admit(r.First, r, route.Fit, now); ok {
			return l, nil
		}
	}
	return g.place(r, now)
}

// place leases the first choice, or else the best member that will do.
func (g *core) place(r *request, now time.Duration) (lease, error) {
	if r.Session != nil && r.Past != nil {
		if l, err := g.placeAgain(r, now); !errors.Is(err, rota.ErrNoNodes) {
			return l, err
		}
		r.First = nil
	}
	if r.First != nil && (r.Origin == attempt.Pinned || g.router.WithinBound(&r.Request)) {
		if l, ok := g.admit(r.First, r, route.Fit, now); ok {
			return l, nil
		}
	}
	if r.Origin == attempt.Pinned {
		return lease{}, g.whyNot(r.First, r)
	}
	for {
		n, met, lack := g.router.Fallback(&r.Request, now)
		if n == nil {
			return lease{}, g.errorFor(lack)
		}
		if l, ok := g.admit(n, r, met, now); ok {
			return l, nil
		}
	}
}

func (g *core) errorFor(lack route.Lack) error {
	switch failure := g.checkFailure.Load(); {
	case lack == route.Closed:
		return ErrClosed
	case lack == route.NoRoom:
		return ErrFull
	case lack == route.Pending:
		return errPending
	case lack == route.NoneFit && failure != nil && g.settings().route.ChecksRequired:
		return *failure
	default:
		return rota.ErrNoNodes
	}
}
