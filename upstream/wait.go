package upstream

import (
	"context"
	"errors"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
)

// wait queues a request until it has a lease, or an error other than that there is no room.
func (g *core) wait(ctx context.Context, r request) (l lease, err error) {
	w := &admission.Waiter{Choosy: r.Past != nil}
	if r.waiter = w; r.Origin == attempt.Pinned {
		w.Lane = g.gate.LaneOf(&r.First.Room)
	}
	w.Place = func() bool {
		l, err = g.place(&r, g.clock.Now())
		return !errors.Is(err, ErrFull)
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
