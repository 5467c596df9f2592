package upstream

import (
	"context"
	"errors"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
)

// wait queues a request until it has a lease, or an error other than that there is no room.
func (g *core) wait(ctx context.Context, r request) (l lease, err error) {
	w := &admission.Waiter{Lane: g.laneOf(&r), Criticality: g.limitsOf(r.rules).criticality}
	r.waiter = w
	// Place runs on any goroutine, and calls the user's Only. A panic there belongs to this caller.
	var panicked any
	w.Place = func() (over bool) {
		defer func() {
			if panicked = recover(); panicked != nil {
				over = true
			}
		}()
		r.Subset, w.MoveTo = nil, nil
		if l, err = g.place(&r, g.clock.Now()); !errors.Is(err, ErrFull) {
			return true
		}
		if r.Origin == attempt.Pinned && g.outdated(&r) {
			err = errChooseAgain
			return true
		}
		if lane := g.laneOf(&r); lane != w.Lane {
			w.MoveTo = lane
		}
		return false
	}
	switch gaveUp := g.gate.Wait(ctx, w); {
	case panicked != nil:
		panic(panicked)
	case gaveUp == nil:
		return l, err
	case errors.Is(gaveUp, admission.ErrQueueFull):
		return lease{}, ErrFull
	default:
		return lease{}, gaveUp
	}
}

// laneOf returns nil for a request that any member will do for.
func (g *core) laneOf(r *request) *admission.Lane {
	if r.Session != nil && r.First != nil {
		return r.First.Room.Lane()
	}
	return g.router.LaneFor(&r.Request)
}

// errChooseAgain ends the wait for a member that is no longer the right one.
var errChooseAgain = errors.New("upstream: choose again")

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
