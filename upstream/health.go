package upstream

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream/internal/health"
)

// This file applies the health tracker's transitions to the group's other parts.

// lockedHealth is the tracker, with the lock that it needs.
type lockedHealth[T any] struct {
	// changes rises before and after each change of state. A search that finds nobody
	// while it does may have missed a member on its way from pending to healthy.
	changes atomic.Uint64

	mu      sync.Mutex // guards the rest, and orders the transitions
	tracker health.Tracker
	nodes   map[*health.Member]*Node[T]
	keys    failedKeys
	sampler sampler
}

func (h *lockedHealth[T]) init(cfg Config[T]) {
	h.nodes = map[*health.Member]*Node[T]{}
	h.tracker = health.New(health.Config{
		Disabled: cfg.Ejection.Disabled,
		Failures: cfg.Ejection.Failures, FailureRate: cfg.Ejection.FailureRate,
		Base: cfg.Ejection.Base, Max: cfg.Ejection.Max,
		Fall: cfg.Check.Fall, Rise: cfg.Check.Rise, Required: cfg.Check.Required,
		Random: rand.Float64,
	})
}

// withHealth calls f with the tracker locked, and publishes the transitions that follow.
func (g *Group[T]) withHealth(f func(t *health.Tracker, now time.Duration)) {
	g.health.mu.Lock()
	defer g.health.mu.Unlock()
	now := g.clock.Now()
	f(&g.health.tracker, now)
	for _, transition := range g.health.tracker.Transitions() {
		g.publishState(transition, now)
		// A member that is being probed is not back yet, so the watch goes on.
		if transition.To.State != health.Probing {
			g.strain.update(g.health.tracker.AnyEjected(), g.latency.Average())
		}
	}
}

// report gives the tracker evidence. If that changes who is fit, a small view is
// rebuilt at once, which keeps its rotation exact. A large one is left to maintain.
func (g *Group[T]) report(f func(t *health.Tracker, now time.Duration)) {
	g.withHealth(f)
	g.router.refreshIfCheap()
}

// publishState needs g.health.mu.
func (g *Group[T]) publishState(t health.Transition, now time.Duration) {
	n, from, to := g.health.nodes[t.Member], State(t.From), State(t.To.State)
	if to.fit() && !from.fit() {
		n.meter.Reset()
		n.doubt = doubt{}
		n.yields.Store(0)
		g.gate.Restart(&n.room)
	}
	if from == Healthy && to == Ejected {
		g.health.sampler = sampler{} // the next member to fail needs a sample of its own
	}
	if since, _ := n.meter.Unanswered(); from == Healthy && t.To.Silent {
		g.keepThroughPause(n, since)
	} else if to != Probing && to != Draining && !t.To.Silent {
		n.kept.until.Set(0)
	}
	// An ejection is undone, from Ejected straight to Healthy, only when the member's
	// capacity is needed now.
	if to == Healthy && from != Removed && from != Ejected && !n.status.Load().Pending {
		g.router.startWarming(n, now)
	}
	if to == Draining && from != Draining {
		g.startKeeping(n, from, now)
	}
	g.health.changes.Add(1)
	n.setStatus(&t.To)
	g.health.changes.Add(1)
	if to.fit() != from.fit() {
		g.router.markStale()
	}
	g.gate.MembersChanged()
	if to == Removed {
		delete(g.health.nodes, t.Member)
	}
	if !n.replaced {
		g.events.add(n.event(from, to, n.reason(&t.To)))
	}
	pause.Wake(g.wake)
}

// maintain ends ejections and rebuilds the view until the group is closed.
func (g *Group[T]) maintain() {
	var due <-chan time.Time
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-g.wake:
		case <-due:
		}
		began := g.clock.Now()
		g.withHealth(func(t *health.Tracker, now time.Duration) {
			if next := t.Advance(now); next != 0 {
				due = time.After(next - now)
			}
		})
		g.gate.Serve()
		g.router.refresh()
		// Changes come in bursts. A rest of three times the work folds them into one
		// rebuild, and keeps this goroutine under a quarter of a core.
		if !g.router.cheap() {
			pause.For(g.ctx, min(max(3*(g.clock.Now()-began), 10*time.Millisecond), time.Second))
		}
	}
}
