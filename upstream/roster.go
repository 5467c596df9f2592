package upstream

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/load"
)

// A roster knows who the members are, and which of them are draining.
type roster[T any] struct {
	mu       sync.Mutex          // guards every field
	nodes    []*Node[T]          // sorted by ID; replaced, never modified
	byID     map[string]*Node[T] // the same nodes
	retiring map[string]retiree  // removed members that had leases open
	drained  chan struct{}       // closed when a wait for draining should look again; may be nil
}

// A retiree is what is kept of a removed member.
type retiree struct {
	meter    *load.Meter
	instance string
}

// A rosterChange is the difference between two lists.
type rosterChange[T any] struct {
	nodes                            []*Node[T] // the new list
	added, removed, drained, resumed []*Node[T]
	replaced                         []*Node[T] // those of removed whose ID has a new instance
	readied                          []*Node[T] // no longer NotReady, whether or not they still drain
	unreadied                        []*Node[T] // NotReady now, whether or not they drained already
	rearranged                       bool       // a weight, a priority, a zone or a limit differs
}

func (c *rosterChange[T]) empty() bool {
	return !c.rearranged && len(c.added)+len(c.removed)+len(c.drained)+len(c.resumed)+len(c.readied)+len(c.unreadied) == 0
}

func (r *roster[T]) init() {
	r.byID, r.retiring = map[string]*Node[T]{}, map[string]retiree{}
}

func (r *roster[T]) list() []*Node[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.nodes
}

// find returns nil for an unknown ID.
func (r *roster[T]) find(id string) *Node[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id]
}

// replace makes members, which must be sorted by ID, the list.
func (r *roster[T]) replace(members []Member[T]) rosterChange[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	change := rosterChange[T]{nodes: make([]*Node[T], len(members))}
	old := r.nodes
	for i, m := range members {
		for len(old) > 0 && old[0].id < m.ID {
			change.removed, old = append(change.removed, old[0]), old[1:]
		}
		if len(old) > 0 && old[0].id == m.ID && old[0].listing.Load().Instance != m.Instance {
			change.removed, change.replaced, old = append(change.removed, old[0]), append(change.replaced, old[0]), old[1:]
		}
		if len(old) > 0 && old[0].id == m.ID {
			change.nodes[i], old = old[0], old[1:]
			change.relist(change.nodes[i], m, change.nodes[i].listing.Load().held)
		} else {
			change.nodes[i] = r.add(m)
			change.added = append(change.added, change.nodes[i])
		}
	}
	change.removed = append(change.removed, old...)
	for _, n := range change.removed {
		if r.byID[n.id] == n { // or else it is replaced, and its leases are no load on the new instance
			delete(r.byID, n.id)
			r.retiring[n.id] = retiree{n.meter, n.listing.Load().Instance}
		}
	}
	r.nodes = change.nodes
	return change
}

// hold starts or ends the draining that outlasts updates.
func (r *roster[T]) hold(id string, held bool) (rosterChange[T], error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change, n := rosterChange[T]{nodes: r.nodes}, r.byID[id]
	if n == nil {
		return change, fmt.Errorf("upstream: no member has the ID %q", redact.URL(id))
	}
	change.relist(n, n.listing.Load().Member, held)
	return change, nil
}

// members returns the list as the last update gave it.
func (r *roster[T]) members() []Member[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	members := make([]Member[T], len(r.nodes))
	for i, n := range r.nodes {
		members[i] = n.listing.Load().Member
	}
	return members
}

// add needs r.mu.
func (r *roster[T]) add(m Member[T]) *Node[T] {
	meter := r.retiring[m.ID].meter
	if meter == nil || r.retiring[m.ID].instance != m.Instance {
		meter = new(load.Meter)
	}
	delete(r.retiring, m.ID)
	n := newNode(m, meter)
	r.byID[m.ID] = n
	return n
}

// relist gives a node its new listing, and notes what differs from the old one.
func (c *rosterChange[T]) relist(n *Node[T], m Member[T], held bool) {
	next := n.newListing(m, held)
	was := n.listing.Swap(next)
	c.rearranged = c.rearranged || was.Weight != m.Weight || was.Priority != m.Priority || was.Zone != m.Zone || was.MaxInFlight != m.MaxInFlight
	if was.NotReady && !m.NotReady {
		c.readied = append(c.readied, n)
	} else if m.NotReady && !was.NotReady {
		c.unreadied = append(c.unreadied, n)
	}
	switch {
	case next.draining && !was.draining:
		c.drained = append(c.drained, n)
	case was.draining && !next.draining:
		c.resumed = append(c.resumed, n)
	}
}

// dropIdle forgets the removed members that have no open lease. Call it only once
// they can get no new one.
func (r *roster[T]) dropIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.retiring, func(_ string, m retiree) bool { return m.meter.Idle() })
}

// drainPending returns nil if the member has no lease to wait for and can get none. Otherwise
// it is worth asking again when the channel is closed, or after keepsFor if that is above 0.
func (r *roster[T]) drainPending(id string, now time.Duration) (again <-chan struct{}, keepsFor time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	meter := r.retiring[id].meter
	if n := r.byID[id]; n != nil {
		if n.state() != Draining {
			return nil, 0, fmt.Errorf("upstream: member %q is not draining", redact.URL(id))
		}
		meter, keepsFor = n.meter, n.kept.until.Get()-now
	}
	if keepsFor <= 0 && (meter == nil || meter.Idle()) {
		return nil, 0, nil
	}
	if r.drained == nil {
		r.drained = make(chan struct{})
	}
	return r.drained, keepsFor, nil
}

func (r *roster[T]) wakeDrainWaiters() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drained != nil {
		close(r.drained)
		r.drained = nil
	}
}
