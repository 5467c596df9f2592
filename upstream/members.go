package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rota/rota"
)

// A Member is something that can serve.
type Member[T any] struct {
	ID       string // identity: load and health follow it across updates
	Value    T
	Weight   int  // 0 means 1; to stop traffic, set Draining
	Priority int  // 0 first; higher numbers are backups
	Draining bool // finishes its work, takes no more
}

// Update replaces the members. Those that stay keep their load, latency and
// health, and the rotation carries on. If only values and order differ, the
// picker is not touched. A lease taken after Update returns is on the new list.
//
// An empty or repeated ID, a negative weight or priority, or unequal weights that
// the policy cannot honour are refused, and the old list keeps serving.
func (g *Group[T]) Update(members []Member[T]) error {
	members, err := normalize(members, g.cfg.Policy)
	if err != nil {
		return err
	}
	defer g.serveQueue()
	g.publishing.Lock()
	defer g.publishing.Unlock()
	if g.view.Load() == nil {
		return ErrClosed
	}
	// Newcomers open before the view changes and leavers close after it, so a
	// request always finds somebody.
	if leavers, changed := g.join(members); changed {
		g.rebuild()
		g.part(leavers)
		if g.stale.Load() {
			g.rebuild() // a shorter list may have ended ejections
		}
	}
	return nil
}

// normalize returns a checked copy of members, sorted by ID.
func normalize[T any](members []Member[T], policy Policy) ([]Member[T], error) {
	members = slices.Clone(members)
	firstOf := map[int]*Member[T]{} // by priority
	for i := range members {
		m := &members[i]
		switch {
		case m.ID == "":
			return nil, fmt.Errorf("upstream: the member at index %d has an empty ID", i)
		case m.Weight < 0:
			return nil, fmt.Errorf("upstream: member %q has a negative weight, %d", m.ID, m.Weight)
		case m.Priority < 0:
			return nil, fmt.Errorf("upstream: member %q has a negative priority, %d", m.ID, m.Priority)
		}
		m.Weight = max(m.Weight, 1)
		switch first := firstOf[m.Priority]; {
		case m.Draining:
		case first == nil:
			firstOf[m.Priority] = m
		case first.Weight != m.Weight && !policy.honoursWeights():
			return nil, fmt.Errorf("upstream: policy %q needs equal weights, but %q has %d and %q has %d; use %q or %q",
				policy, first.ID, first.Weight, m.ID, m.Weight, Weighted, Consistent)
		}
	}
	slices.SortFunc(members, func(a, b Member[T]) int { return strings.Compare(a.ID, b.ID) })
	for i := 1; i < len(members); i++ {
		if members[i].ID == members[i-1].ID {
			return nil, fmt.Errorf("upstream: duplicate member ID %q", members[i].ID)
		}
	}
	return members, nil
}

// join makes members the group's list, and opens those that may take work. It
// returns the nodes that are no longer on it, and whether more than values changed.
func (g *Group[T]) join(members []Member[T]) (leavers []*Node[T], changed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, old := g.now(), g.members
	first := len(old) == 0
	g.members = make([]*Node[T], len(members))
	for i := range members {
		m := &members[i]
		for len(old) > 0 && old[0].id < m.ID {
			leavers, old = append(leavers, old[0]), old[1:]
		}
		if len(old) == 0 || old[0].id != m.ID {
			g.members[i], changed = g.newNode(m), true
			if !first {
				g.startWarming(g.members[i], now)
			}
			continue
		}
		n := old[0]
		g.members[i], old = n, old[1:]
		was := n.member.Swap(&listing[T]{*m, n})
		changed = changed || was.Weight != m.Weight || was.Priority != m.Priority || was.Draining != m.Draining
		if was.Draining && !m.Draining {
			n.draining = false
			g.startWarming(n, now)
			g.settle(n, "no longer draining")
		}
	}
	leavers = append(leavers, old...)
	return leavers, changed || len(leavers) > 0
}

func (g *Group[T]) newNode(m *Member[T]) *Node[T] {
	n := &Node[T]{group: g, id: m.ID, meter: g.retiring[m.ID]}
	if delete(g.retiring, m.ID); n.meter == nil {
		n.meter = new(meter)
	}
	n.seed, _ = rota.StringKey(m.ID).Hash()
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.member.Store(&listing[T]{*m, n})
	n.status.Store(&status{state: Removed})
	n.draining = m.Draining
	g.forget(n)
	g.settle(n, "added")
	return n
}

// part closes the members that are draining or have left.
func (g *Group[T]) part(leavers []*Node[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, n := range g.members {
		if n.member.Load().Draining {
			n.draining = true
			g.settle(n, "set to drain")
		}
	}
	for _, n := range leavers {
		n.removed = true
		g.settle(n, "no longer listed")
		g.retiring[n.id] = n.meter
		n.cancel()
	}
	maps.DeleteFunc(g.retiring, func(_ string, m *meter) bool { return m.inFlight() == 0 })
	g.recountEjectable(g.now())
	g.wakeDrainWaiters()
}

// WaitDrained waits until a member that is draining or removed has no open
// lease. An ID that the group does not know has none. It is an error to wait for
// a member that still takes work.
func (g *Group[T]) WaitDrained(ctx context.Context, id string) error {
	for {
		again, err := g.drainPending(id)
		if again == nil {
			return err
		}
		select {
		case <-again:
		case <-ctx.Done():
			return ctx.Err()
		case <-g.ctx.Done():
			return ErrClosed
		}
	}
}

// drainPending returns nil if there is nothing to wait for, and otherwise a
// channel that is closed when it is worth asking again.
func (g *Group[T]) drainPending(id string) (<-chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.retiring[id]
	if i, found := slices.BinarySearchFunc(g.members, id, func(n *Node[T], id string) int { return strings.Compare(n.id, id) }); found {
		if !g.members[i].draining {
			return nil, fmt.Errorf("upstream: member %q is not draining", id)
		}
		m = g.members[i].meter
	}
	if m == nil || m.inFlight() == 0 {
		return nil, nil
	}
	if g.drained == nil {
		g.drained = make(chan struct{})
	}
	return g.drained, nil
}

// wakeDrainWaiters needs g.mu.
func (g *Group[T]) wakeDrainWaiters() {
	if g.drained != nil {
		close(g.drained)
		g.drained = nil
	}
}
