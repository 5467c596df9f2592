package upstream

import (
	"maps"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/mix"
	"github.com/rota/rota/internal/pause"
)

// A view is an immutable arrangement of the members for picking. It may lag
// behind their health, so every choice is checked against the live state.
type view[T any] struct {
	tiers []*tier[T] // by priority
	quick bool       // rebuilding takes microseconds
}

// A tier is the members of one priority that are not draining.
type tier[T any] struct {
	priority int
	picker   rota.Picker[*Node[T]] // passed from view to view, with its cursor
	all      []entry[T]            // for the fallback
	fit      []entry[T]            // what the picker was given
	weight   float64               // of fit
	reach    float64               // the share of first choices for this tier and those before it
}

// An entry keeps what the fallback scans in one piece of memory.
type entry[T any] struct {
	node   *Node[T]
	seed   uint64
	weight int
}

// headroom is how much more than its share a tier is assumed able to carry. Work
// spills to backups once less than 1/1.4, or 71%, of its weight is fit.
const headroom = 1.4

// rebuild publishes a new view. The caller holds g.publishing.
func (g *Group[T]) rebuild() {
	g.stale.Store(false)
	old := g.view.Load()
	if old == nil {
		return
	}
	tiers, total := map[int]*tier[T]{}, map[int]float64{}
	var weight float64
	for _, n := range g.members {
		m := n.member.Load()
		if m.Draining {
			continue
		}
		t := tiers[m.Priority]
		if t == nil {
			t = &tier[T]{priority: m.Priority}
			tiers[m.Priority] = t
		}
		e := entry[T]{n, n.seed, m.Weight}
		t.all = append(t.all, e)
		total[m.Priority] += float64(m.Weight)
		if n.status.Load().state.fit() {
			t.fit, t.weight = append(t.fit, e), t.weight+float64(m.Weight)
		}
	}

	v := new(view[T])
	var reach float64
	for _, priority := range slices.Sorted(maps.Keys(tiers)) {
		t := tiers[priority]
		g.equip(t, old)
		reach = min(reach+headroom*t.weight/total[priority], 1)
		t.reach, weight = reach, weight+total[priority]
		v.tiers = append(v.tiers, t)
	}
	v.quick = weight <= 256 && g.cfg.Policy != Consistent && g.cfg.Policy != custom
	g.uneven.Store(slices.ContainsFunc(g.members, func(n *Node[T]) bool { return n.Weight() != g.members[0].Weight() }))
	g.view.Store(v)
}

// equip gives t the picker of its priority, and updates that only if need be.
func (g *Group[T]) equip(t *tier[T], old *view[T]) {
	var had []entry[T]
	if i := slices.IndexFunc(old.tiers, func(o *tier[T]) bool { return o.priority == t.priority }); i >= 0 {
		t.picker, had = old.tiers[i].picker, old.tiers[i].fit
	} else {
		t.picker = g.newPicker()
	}
	if !slices.Equal(had, t.fit) {
		nodes := make([]*Node[T], len(t.fit))
		for i, e := range t.fit {
			nodes[i] = e.node
		}
		t.picker.Update(nodes)
	}
}

// tierFor returns the tier for a first choice, from a view that has one.
func (g *Group[T]) tierFor(v *view[T], key rota.Key) *tier[T] {
	first, last := v.tiers[0], v.tiers[len(v.tiers)-1]
	if first.reach == last.reach {
		return first
	}
	point := fraction(mix.Hash(g.dice(key))) * last.reach
	for _, t := range v.tiers {
		if point < t.reach {
			return t
		}
	}
	return last
}

// change runs f under g.mu. If that changes who is fit, a quick view is rebuilt
// on the spot, which keeps a small rotation exact. Others are left to maintain.
func (g *Group[T]) change(f func()) {
	g.mu.Lock()
	f()
	g.mu.Unlock()
	if v := g.view.Load(); g.stale.Load() && v != nil && v.quick && g.publishing.TryLock() {
		g.rebuild()
		g.publishing.Unlock()
	}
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
		began := g.now()
		if wait := g.readmitDue(); wait > 0 {
			due = time.After(wait)
		}
		g.serveQueue()
		if g.stale.Load() {
			g.publishing.Lock()
			g.rebuild()
			g.publishing.Unlock()
		}
		// Changes come in crowds. Resting folds them into one rebuild, and keeps
		// this goroutine from taking much of a core.
		if v := g.view.Load(); v != nil && !v.quick {
			pause.For(g.ctx, min(max(3*(g.now()-began), 10*time.Millisecond), time.Second))
		}
	}
}
