package upstream

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/roster"
)

// Update replaces the members. Those that stay keep their load, latency and
// health, and the rotation carries on. If only values and order differ, the
// picker is not touched. A lease taken after Update returns is on the new list.
//
// An empty or repeated ID, a negative weight or priority, or unequal weights that
// the policy cannot honour are refused, and the old list keeps serving.
func (g *Group[T]) Update(members []Member[T]) error {
	specs, err := specsOf(members)
	if err != nil {
		return err
	}
	return g.changeRoster(func() (roster.Change, error) {
		if err := checkWeights(specs, g.router.Policy()); err != nil {
			return roster.Change{}, err
		}
		g.list.setUpdatedAt(time.Now())
		return g.roster.Replace(specs), nil
	})
}

// Members returns a copy of the current list, sorted by ID, with a weight of 0 given
// as 1. Its Draining fields are the list's own and do not show [Group.Drain], so it
// is safe to change the copy and pass it to [Group.Update].
func (g *Group[T]) Members() []Member[T] {
	listings := g.roster.Listings()
	members := make([]Member[T], len(listings))
	for i, l := range listings {
		members[i] = *memberOf[T](l)
	}
	return members
}

// Revision returns a number that rises when the list changes in more than its values.
// Read it before [Group.Members], to know later whether that copy is out of date.
func (g *Group[T]) Revision() uint64 { return g.revision.Load() }

// Drain stops new work to a member and lets its open leases finish; see
// [Group.WaitDrained]. Unlike [Member.Draining] it holds across updates, until
// [Group.Resume], the member's removal or a change of its Instance. An unknown ID
// is an error.
func (g *Group[T]) Drain(id string) error {
	return g.changeRoster(func() (roster.Change, error) { return g.roster.Hold(id, true) })
}

// Resume undoes [Group.Drain]. The member still drains if its list says so. An
// unknown ID is an error.
func (g *Group[T]) Resume(id string) error {
	return g.changeRoster(func() (roster.Change, error) { return g.roster.Hold(id, false) })
}

// changeRoster makes a change to the roster, and brings the other parts in line.
func (g *core) changeRoster(edit func() (roster.Change, error)) error {
	defer g.gate.Serve()
	g.updating.Lock()
	defer g.updating.Unlock()
	if g.router.Closed() {
		return ErrClosed
	}
	hadMembers := slices.ContainsFunc(g.roster.List(), func(n *member.Node) bool { return !n.Listing().NotReady })
	change, err := edit()
	if g.gate.MembersChanged(); err != nil || change.Empty() { // a new value can change what Rules.Only allows
		return err
	}
	g.revision.Add(1)
	// Members open before the view changes and close after it, so a request
	// always finds one.
	g.setRooms(change.Nodes)
	g.monitor.Open(change, hadMembers)
	g.router.SetMembers(change.Nodes)
	g.monitor.Retire(change)
	for _, n := range change.Removed {
		g.gate.Retire(&n.Room)
		n.Close()
	}
	g.roster.DropIdle()
	g.roster.WakeDrainWaiters()
	g.gate.MembersChanged()
	g.checker.Add(change.Added)
	g.checker.Hasten(change.Readied)
	g.router.Refresh() // a shorter list may have ended ejections
	return nil
}

func (g *core) setRooms(nodes []*member.Node) {
	rooms := make([]*admission.Room[*member.Node], len(nodes))
	for i, n := range nodes {
		rooms[i] = &n.Room
	}
	g.gate.SetRooms(rooms, func(n *member.Node) int { return cmp.Or(n.Listing().MaxInFlight, g.settings().maxInFlight) })
}

// WaitDrained waits until a member that is draining or removed has no open
// lease, and nor has any earlier Instance of it. An ID that the group does not know has none. It is an error to wait for
// a member that is not draining. Under Config.DrainKeepsSessions it first waits
// until the member keeps no more sessions.
func (g *Group[T]) WaitDrained(ctx context.Context, id string) error {
	for {
		again, keepsFor, err := g.drainPending(id)
		if again == nil {
			return err
		}
		var over <-chan time.Time
		if keepsFor > 0 {
			over = time.After(keepsFor)
		}
		select {
		case <-again:
		case <-over:
		case <-ctx.Done():
			return ctx.Err()
		case <-g.ctx.Done():
			return ErrClosed
		}
	}
}

// drainPending waits for any update that is under way, because a member that the
// update removes can get leases until it ends.
func (g *core) drainPending(id string) (<-chan struct{}, time.Duration, error) {
	g.updating.Lock()
	defer g.updating.Unlock()
	return g.roster.DrainPending(id, g.clock.Now())
}
