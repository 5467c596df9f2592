package upstream

import (
	"time"

	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/route"
)

// This file opens a lease on a chosen member, and counts its load.

// admit opens a lease on n, if it meets the standard and has room.
func (g *core) admit(n *member.Node, r *request, s route.Standard, now time.Duration) (l lease, ok bool) {
	status, listing := n.Status(), n.Listing()
	if r.Only != nil && !r.Only.Allows(listing) { // it has changed since it was chosen
		r.Subset = nil
		return l, false
	}
	if r.Past.Paused() && !n.Redial(now) {
		return l, false
	}
	probe := status.State == health.Probing && s <= route.Fit
	if status.State != health.Healthy && !passes(n, status, s, probe) {
		if probe = false; !g.router.Keeps(n, r.Session) {
			return l, false
		}
	}
	number, ok := g.enter(n, r.Session)
	if !ok {
		if probe {
			g.gate.ReturnProbe(&n.Room)
		}
		return l, false
	}
	g.budgets.Count(number+n.Seed, r.Past == nil, now) // with the seed, members do not all reach a round number together

	slot := g.slots.Get().(*slot)
	a := &slot.State
	a.Key, a.Past, a.Waiter, a.Session, a.StatusAtStart, a.LeasedAt = r.Key, r.Past, r.waiter, r.Session, status, now
	if a.Origin, a.Phase = r.Origin, attempt.Awaiting; r.Origin == attempt.Picked && (n != r.First || r.Past != nil) {
		a.Origin = attempt.FellBack
	}
	if a.Replaces = r.replaces && n.Room.Scarce(); probe {
		a.Phase = attempt.Probing
	}
	if slot.rules, slot.only, a.Class, a.Began = r.rules, r.Only, nil, r.began; r.Subset != nil {
		a.Class = &r.Subset.Class
		g.router.SentWithin(r.Subset, n, now)
	} else {
		n.GeneralWork.Note(now)
	}
	g.monitor.Sent(n, a, now)
	return lease{listing, slot, slot.Generation()}, true
}

// passes is the closer look at a member that is not healthy. It takes the permit for a probe.
func passes(n *member.Node, status *health.Status, s route.Standard, probe bool) bool {
	return route.Meets(n, status.State, s) && n.Status() == status && (!probe || n.Room.TakeProbe())
}

// enter adds one to n's load, unless it is full or leaving. s may be nil.
func (g *core) enter(n *member.Node, s *attempt.Session) (number uint64, ok bool) {
	if g.gate.Open() {
		number, ok = n.Meter.EnterFreely(), true
	} else {
		number, ok = g.gate.Enter(&n.Room)
	}
	// Count first and look second: either this sees the member leaving, or
	// WaitDrained sees the count.
	if ok && n.State().Leaving() && !g.router.Keeps(n, s) {
		n.Counts.NotPicks.Add(1)
		g.leave(n, false)
		g.monitor.Wake() // to serve the waiters, whose lock the caller may hold
		return 0, false
	}
	return number, ok
}

// leave takes one from n's load.
func (g *core) leave(n *member.Node, succeeded bool) {
	if n.Meter.Leave(succeeded); !g.gate.Open() {
		g.gate.Left(&n.Room)
	}
	if n.State().Leaving() && n.Meter.InFlight() == 0 {
		g.roster.WakeDrainWaiters()
	}
}

// endProbe lets a probing member take another attempt, if this one held its permit.
func (g *core) endProbe(n *member.Node, a *attempt.State) {
	if a.Phase == attempt.Probing {
		g.gate.ReturnProbe(&n.Room)
		g.gate.Serve()
	}
}
