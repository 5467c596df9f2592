// Package roster knows who a group's members are, and what each update has changed.
package roster

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

// A Roster is the list. It is safe for concurrent use, but changes must be made one at a time.
type Roster struct {
	public func(*member.Node) any

	mu       sync.Mutex                // guards the rest
	nodes    []*member.Node            // sorted by ID; replaced, never modified
	byID     map[string]*member.Node   // the same nodes
	retiring map[string][]*member.Node // by ID, the removed and replaced members that had leases open
	drained  chan struct{}             // closed when a wait for draining should look again; may be nil
}

// A Change is the difference between two lists.
type Change struct {
	Nodes                            []*member.Node // the new list
	Added, Removed, Drained, Resumed []*member.Node
	Replaced                         []*member.Node // those of Removed whose ID has a new instance
	Readied                          []*member.Node // no longer NotReady, whether or not they still drain
	Unreadied                        []*member.Node // NotReady now, whether or not they drained already
	rearranged                       bool           // a weight, a priority, a zone or a limit differs
}

// Empty reports whether only values and names differ.
func (c *Change) Empty() bool {
	return !c.rearranged && len(c.Added)+len(c.Removed)+len(c.Drained)+len(c.Resumed)+len(c.Readied)+len(c.Unreadied) == 0
}

// New returns an empty roster. public gives each new node its Public field.
func New(public func(*member.Node) any) *Roster {
	return &Roster{public: public, byID: map[string]*member.Node{}, retiring: map[string][]*member.Node{}}
}

// List returns the members, sorted by ID. Do not change the slice.
func (r *Roster) List() []*member.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.nodes
}

// Listings returns the list as one update gave it.
func (r *Roster) Listings() []*member.Listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	listings := make([]*member.Listing, len(r.nodes))
	for i, n := range r.nodes {
		listings[i] = n.Listing()
	}
	return listings
}

// Find returns nil for an unknown ID.
func (r *Roster) Find(id string) *member.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id]
}

// Replace makes specs, which must be sorted by ID, the list.
func (r *Roster) Replace(specs []member.Spec) Change {
	r.mu.Lock()
	defer r.mu.Unlock()
	change := Change{Nodes: make([]*member.Node, len(specs))}
	old := r.nodes
	for i, spec := range specs {
		for len(old) > 0 && old[0].ID < spec.ID {
			change.Removed, old = append(change.Removed, old[0]), old[1:]
		}
		if len(old) > 0 && old[0].ID == spec.ID && old[0].Listing().Instance != spec.Instance {
			change.Removed, change.Replaced, old = append(change.Removed, old[0]), append(change.Replaced, old[0]), old[1:]
		}
		if len(old) > 0 && old[0].ID == spec.ID {
			change.Nodes[i], old = old[0], old[1:]
			change.relist(change.Nodes[i], spec, change.Nodes[i].Listing().Held)
		} else {
			change.Nodes[i] = r.add(spec)
			change.Added = append(change.Added, change.Nodes[i])
		}
	}
	change.Removed = append(change.Removed, old...)
	for _, n := range change.Removed {
		r.retiring[n.ID] = append(r.retiring[n.ID], n)
		if r.byID[n.ID] == n { // or else it is replaced
			delete(r.byID, n.ID)
		}
	}
	r.nodes = change.Nodes
	return change
}

// Hold starts or ends the draining that outlasts updates.
func (r *Roster) Hold(id string, held bool) (Change, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change, n := Change{Nodes: r.nodes}, r.byID[id]
	if n == nil {
		return change, fmt.Errorf("upstream: no member has the ID %q", redact.URL(id))
	}
	change.relist(n, n.Listing().Spec, held)
	return change, nil
}

// add needs r.mu.
func (r *Roster) add(spec member.Spec) *member.Node {
	var n *member.Node
	// The leases of another instance are no load on this one.
	earlier := r.retiring[spec.ID]
	if i := slices.IndexFunc(earlier, func(n *member.Node) bool { return n.Listing().Instance == spec.Instance }); i >= 0 {
		n = member.New(spec, earlier[i].Meter)
		earlier[i].Room.SetSuccessor(&n.Room)
		r.retiring[spec.ID] = slices.Delete(earlier, i, i+1)
	} else {
		n = member.New(spec, new(load.Meter))
	}
	n.Public, r.byID[spec.ID] = r.public(n), n
	return n
}

// relist gives a node its new listing, and notes what differs from the old one.
func (c *Change) relist(n *member.Node, spec member.Spec, held bool) {
	was := n.Listing()
	n.Relist(spec, held)
	c.rearranged = c.rearranged || was.Weight != spec.Weight || was.Priority != spec.Priority || was.Zone != spec.Zone || was.MaxInFlight != spec.MaxInFlight
	if was.NotReady && !spec.NotReady {
		c.Readied = append(c.Readied, n)
	} else if spec.NotReady && !was.NotReady {
		c.Unreadied = append(c.Unreadied, n)
	}
	switch drains := n.Listing().Drains(); {
	case drains && !was.Drains():
		c.Drained = append(c.Drained, n)
	case was.Drains() && !drains:
		c.Resumed = append(c.Resumed, n)
	}
}

func idle(n *member.Node) bool { return n.Meter.Idle() }

// DropIdle forgets the removed members that have no open lease. Call it only once
// they can get no new one.
func (r *Roster) DropIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, earlier := range r.retiring {
		if r.retiring[id] = slices.DeleteFunc(earlier, idle); len(r.retiring[id]) == 0 {
			delete(r.retiring, id)
		}
	}
}

// DrainPending returns nil if the member has no lease to wait for and can get none. Otherwise
// it is worth asking again when the channel is closed, or after keepsFor if that is above 0.
func (r *Roster) DrainPending(id string, now time.Duration) (again <-chan struct{}, keepsFor time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	busy := slices.ContainsFunc(r.retiring[id], func(n *member.Node) bool { return !idle(n) })
	if n := r.byID[id]; n != nil {
		if n.State() != health.Draining {
			return nil, 0, fmt.Errorf("upstream: member %q is not draining", redact.URL(id))
		}
		busy, keepsFor = busy || !n.Meter.Idle(), n.Sessions.Until()-now
	}
	if keepsFor <= 0 && !busy {
		return nil, 0, nil
	}
	if r.drained == nil {
		r.drained = make(chan struct{})
	}
	return r.drained, keepsFor, nil
}

// WakeDrainWaiters closes that channel.
func (r *Roster) WakeDrainWaiters() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drained != nil {
		close(r.drained)
		r.drained = nil
	}
}
