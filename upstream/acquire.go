package upstream

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/mix"
	"github.com/rota/rota/internal/pause"
)

// Acquire leases a member. While all fit members are full it waits its turn,
// until ctx ends. If no member is fit it tries the unfit ones, and only with none
// of those does it return [rota.ErrNoNodes].
//
// The caller must end the lease with [Lease.Done] or [Lease.Retry].
func (g *Group[T]) Acquire(ctx context.Context, key rota.Key) (Lease[T], error) {
	if err := ctx.Err(); err != nil {
		return Lease[T]{}, err
	}
	r := request[T]{key: key}
	lease, err := g.try(&r)
	if err != nil && errors.Is(err, ErrFull) {
		return g.wait(ctx, r)
	}
	return lease, err
}

// TryAcquire is [Group.Acquire] that returns [ErrFull] instead of waiting.
func (g *Group[T]) TryAcquire(key rota.Key) (Lease[T], error) {
	return g.try(&request[T]{key: key})
}

// A request is a wish for a lease.
type request[T any] struct {
	key   rota.Key
	past  *failure // the latest; nil for a first attempt
	tier  *tier[T] // where the picker chose
	first *Node[T] // what it chose
}

// try leases a member without waiting.
func (g *Group[T]) try(r *request[T]) (Lease[T], error) {
	v, now := g.view.Load(), g.now()
	if v == nil {
		return Lease[T]{}, ErrClosed
	}
	if r.past == nil && len(v.tiers) > 0 { // a retry leaves the cursor alone
		g.pulse.tick(now)
		r.tier = g.tierFor(v, r.key)
		n, err := r.tier.picker.Pick(r.key)
		if len(v.tiers) > 1 && err == nil && n != nil {
			if backups := g.scout(v, r.tier, n, now); backups != nil {
				r.tier = backups
				n, err = backups.picker.Pick(r.key)
			}
		}
		if err != nil && !errors.Is(err, rota.ErrNoNodes) {
			return Lease[T]{}, err
		}
		if err == nil && n != nil && (g.cfg.SlowStart == 0 || !g.tooCold(n, r, now)) {
			r.first = n
		}
	}
	if g.queue.length.Load() > 0 {
		g.queue.mu.Lock()
		defer g.queue.mu.Unlock()
		g.serveQueueLocked() // those who came earlier go first
	}
	return g.place(r, now)
}

// A standard is what a member must meet to be given a request. They are tried
// in this order.
type standard int

const (
	withinBound standard = iota // fit, and under LoadBound
	fit
	anyone // not draining
)

// place leases the first choice, or else the best member that will do.
func (g *Group[T]) place(r *request[T], now time.Duration) (Lease[T], error) {
	if r.first != nil && (g.cfg.LoadBound == 0 || g.underBound(r.first, r.tier)) {
		if lease, ok := g.admit(r.first, r, fit, now); ok {
			return lease, nil
		}
	}
	for {
		v := g.view.Load()
		if v == nil {
			return Lease[T]{}, ErrClosed
		}
		n, met, err := g.fallback(v, r, now)
		if err == nil {
			if lease, ok := g.admit(n, r, met, now); ok {
				return lease, nil
			}
		} else if g.view.Load() == v {
			return Lease[T]{}, err
		}
	}
}

// meets reports whether a member in the given state meets a standard of health.
func (n *Node[T]) meets(state State, s standard) bool {
	if s == anyone {
		return !state.leaving()
	}
	return state == Healthy || state == Probing && !n.probeOut.Load()
}

func (g *Group[T]) underBound(n *Node[T], t *tier[T]) bool {
	share := float64(g.total.Load()+1) * float64(n.Weight()) / t.weight
	return float64(n.InFlight()) < math.Ceil(share*g.cfg.LoadBound)
}

// admit opens a lease on n, if it meets the standard and has room.
func (g *Group[T]) admit(n *Node[T], r *request[T], s standard, now time.Duration) (lease Lease[T], ok bool) {
	spell := n.status.Load()
	if spell.state.fit() && n.meter.silence.run.Load() != 0 {
		g.ejectIfSilent(n, now)
	}
	if !n.meets(spell.state, s) || n.status.Load() != spell {
		return lease, false
	}
	probe := spell.state == Probing && s != anyone
	if probe && !n.probeOut.CompareAndSwap(false, true) {
		return lease, false
	}
	number, ok := g.enter(n)
	if !ok {
		if probe {
			n.probeOut.Store(false)
		}
		return lease, false
	}
	if g.budget.deposit(number+n.seed, now); r.past != nil {
		g.budget.repeats.add(1, now)
	}

	slot := g.slots.Get().(*slot)
	a := &slot.attempt
	a.key, a.past, a.spell, a.sent = r.key, r.past, spell, now
	a.answered, a.exempt, a.probe, a.parked, a.judged = false, false, probe, false, false
	g.sent(n, a)
	return Lease[T]{n.member.Load(), slot, slot.state.Load()}, true
}

// enter adds one to n's load, unless it is full or leaving.
func (g *Group[T]) enter(n *Node[T]) (number uint64, ok bool) {
	if number, ok = n.meter.enter(g.cfg.MaxInFlight); !ok {
		return 0, false
	}
	if g.cfg.LoadBound != 0 {
		g.total.Add(1)
	}
	// Count first and look second: either this sees the member leaving, or
	// WaitDrained sees the count.
	if n.status.Load().state.leaving() {
		g.leave(n)
		pause.Wake(g.wake) // to serve the queue, whose lock the caller may hold
		return 0, false
	}
	return number, true
}

// leave takes one from n's load.
func (g *Group[T]) leave(n *Node[T]) {
	n.meter.finished.Add(1)
	if g.cfg.LoadBound != 0 {
		g.total.Add(-1)
	}
	if n.status.Load().state.leaving() && n.InFlight() == 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.wakeDrainWaiters()
	}
}

// dice returns a random number, or under a keyed policy the key's own, so that
// chance does not split one key's requests.
func (g *Group[T]) dice(key rota.Key) uint64 {
	if hash, ok := key.Hash(); ok && g.cfg.Policy.usesKeys() {
		return mix.Hash(hash)
	}
	return rand.Uint64()
}

// fraction maps a random number to the range from 0 up to, but excluding, 1.
func fraction(x uint64) float64 { return float64(x>>11) / (1 << 53) }
