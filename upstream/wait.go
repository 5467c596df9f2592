package upstream

import (
	"context"
	"errors"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/route"
)

// wait queues a request until it has a lease, or an error other than that there is no room.
func (g *core) wait(ctx context.Context, r request) (l lease, err error) {
	w := &admission.Waiter{Lane: laneOf(&r), Criticality: g.limitsOf(r.rules).criticality}
	r.waiter = w
	w.Place = func() admission.Offer {
		r.Subset = nil
		l, err = g.place(&r, g.clock.Now())
		if lane := laneOf(&r); lane != nil && lane != w.Lane {
			w.MoveTo = lane
		}
		switch {
		case !errors.Is(err, ErrFull):
			return admission.Over
		case r.outdated != nil && r.outdated():
			err = errChooseAgain
			return admission.Over
		case r.Past != nil && g.passesOverRoom(&r):
			return admission.NotForIt
		default:
			return admission.NoRoom
		}
	}
	switch gaveUp := g.gate.Wait(ctx, w); {
	case gaveUp == nil:
		return l, err
	case errors.Is(gaveUp, admission.ErrQueueFull):
		return lease{}, ErrFull
	default:
		return lease{}, gaveUp
	}
}

// laneOf returns nil for a request that any member will do for.
func laneOf(r *request) *admission.Lane {
	switch {
	case r.Origin == attempt.Pinned:
		return r.First.Room.Lane()
	case r.Subset != nil:
		return r.Subset.Lane()
	default:
		return nil
	}
}

// errChooseAgain ends the wait for a member that is no longer the right one.
var errChooseAgain = errors.New("upstream: choose again")

// passesOverRoom reports whether a retry may have left out a member that has room for other work.
func (g *core) passesOverRoom(r *request) bool {
	if r.Session != nil || r.Past.SkipsUnreachable() || r.Past.Paused() {
		return !g.gate.Saturated()
	}
	for id := range r.Past.Members() {
		if n := g.roster.Find(id); n != nil && !n.Room.Full() && (route.Meets(n, n.State(), route.Fit) || !g.router.AnyFit(&r.Request)) {
			return true
		}
	}
	return false
}

// placeAfterWaiters places a new request that does not wait.
func (g *core) placeAfterWaiters(r request) (l lease, err error) {
	g.gate.ServeThen(func() { l, err = g.place(&r, g.clock.Now()) })
	return l, err
}

// placeOrWait is for a request that needs no picker.
func (g *core) placeOrWait(ctx context.Context, r request) (lease, error) {
	if g.gate.Waiting() == 0 {
		if l, err := g.place(&r, g.clock.Now()); !errors.Is(err, ErrFull) {
			return l, err
		}
	}
	return g.wait(ctx, r)
}
