package upstream

import (
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream/internal/health"
)

// This file opens a lease on a chosen member, and counts its load.

// admit opens a lease on n, if it meets the standard and has room.
func (g *Group[T]) admit(n *Node[T], r *request[T], s standard, now time.Duration) (lease Lease[T], ok bool) {
	status := n.status.Load()
	healthy := status.State == health.Healthy
	probe := status.State == health.Probing && s <= fit
	if (!healthy || n.meter.Quiet()) && !g.passes(n, status, s, probe) {
		if probe = false; !g.keeps(n, r.session) {
			return lease, false
		}
	}
	number, ok := g.enter(n, r.session)
	if !ok {
		if probe {
			g.gate.ReturnProbe(&n.room)
		}
		return lease, false
	}
	number += n.seed // so that members do not all reach a round number together
	g.traffic.Attempt(number, now)
	if r.past != nil {
		g.traffic.Extra(now)
	}

	slot := g.slots.Get().(*slot[T])
	a := &slot.attempt
	a.key, a.past, a.waiter, a.statusAtStart, a.leasedAt = r.key, r.past, r.waiter, status, now
	a.session = r.session
	if a.origin, a.phase = r.origin, awaiting; r.origin == picked && n != r.first {
		a.origin = fellBack
	}
	if probe {
		a.phase = probing
	}
	g.beginWait(n, a, now)
	if g.shedder.Alert() {
		g.shedder.Opened(1)
	}
	return Lease[T]{n.listing.Load(), slot, slot.state.Load()}, true
}

// passes is the closer look at a member that is quiet or not healthy. It takes the permit for a probe.
func (g *Group[T]) passes(n *Node[T], status *health.Status, s standard, probe bool) bool {
	state := State(status.State)
	if state.fit() && (n.meter.Quiet() || n.room.ProbeTaken()) {
		g.ejectIfSilent(n)
	}
	return n.meets(state, s) && n.status.Load() == status && (!probe || n.room.TakeProbe())
}

// enter adds one to n's load, unless it is full or leaving. s may be nil.
func (g *Group[T]) enter(n *Node[T], s *Session) (number uint64, ok bool) {
	if g.gate.Open() {
		number, ok = n.meter.EnterFreely(), true
	} else {
		number, ok = g.gate.Enter(&n.room)
	}
	// Count first and look second: either this sees the member leaving, or
	// WaitDrained sees the count.
	if ok && n.state().leaving() && !g.keeps(n, s) {
		n.notPicks.Add(1)
		g.leave(n, false)
		pause.Wake(g.wake) // to serve the waiters, whose lock the caller may hold
		return 0, false
	}
	return number, ok
}

// leave takes one from n's load.
func (g *Group[T]) leave(n *Node[T], succeeded bool) {
	if n.meter.Leave(succeeded); !g.gate.Open() {
		g.gate.Left(&n.room)
	}
	if n.state().leaving() && n.InFlight() == 0 {
		g.roster.wakeDrainWaiters()
	}
}

// endProbe lets a probing member take another attempt, if this one held its permit.
func (g *Group[T]) endProbe(n *Node[T], a *leaseState) {
	if a.phase == probing {
		g.gate.ReturnProbe(&n.room)
		g.gate.Serve()
	}
}
