package route

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/member"
)

// A view is an immutable arrangement of the members for picking. It may lag
// behind their health, so every choice is checked against the live state.
type view struct {
	tiers []*tier // by priority
	cheap bool    // rebuilding takes microseconds

	connecting bool // some member is, so a first choice needs a second look

	// The view of the whole group has these.
	members []*member.Listing
	subsets *subsets
	// That of a subset has the view from which it was made.
	whole *view
}

// A tier is the members of one priority that are not draining, or with zones those of
// one priority and zone. The caller's own zone comes first.
type tier struct {
	priority   int
	zone       string                // "" if zones are ignored
	remote     bool                  // the zone is not the caller's
	picker     Picker                // passed from view to view, with its cursor
	all        []entry               // for the fallback; in a remote tier, those of every remote zone
	fit        []entry               // what the picker was given
	given      map[*member.Node]bool // the same, if the picker may have other members
	weight     float64               // of fit
	connecting bool                  // some member of its priority is
	warmest    *member.Node          // of the fit members of its priority; may be nil
	reach      float64               // the share of first choices for this tier and those before it
}

// An entry keeps what the fallback scans in one piece of memory.
type entry struct {
	node   *member.Node
	seed   uint64
	weight int
}

const (
	// headroom is how much more than its share a tier is assumed able to carry. Work
	// spills to backups once less than 1/1.4, or 71%, of its weight is fit.
	headroom = 1.4
	// Up to this total weight, a schedule is rebuilt in some microseconds.
	cheapWeight = 256
)

// rebuild needs r.mu.
func (r *Router) rebuild(keepPickers bool) {
	r.stale.Store(false)
	old := r.view.Load()
	if old == nil {
		return
	}
	if !keepPickers {
		old, r.subsets = new(view), new(subsets)
	}
	v, updated := r.arrange(r.members), false
	v.members, v.subsets = r.members, r.subsets
	for _, t := range v.tiers {
		updated = r.updatePicker(t, old) || updated
	}
	if r.config().Policy.Foreign {
		if v.guard(); updated || len(v.tiers) != len(old.tiers) {
			r.answeredKeys.clear()
			if len(v.tiers) > 1 || len(old.tiers) > 1 {
				v.restoreOwnPicker()
			}
		}
	}
	r.view.Store(v)
}

// arrange returns a view whose tiers have no pickers yet.
func (r *Router) arrange(members []*member.Listing) *view {
	byPriority := map[int][]*member.Listing{}
	var weight, reach float64
	v := new(view)
	for _, m := range members {
		if !m.Drains() {
			byPriority[m.Priority] = append(byPriority[m.Priority], m)
			weight += float64(m.Weight)
		}
	}
	for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
		level := newLevel(byPriority[priority], r.config().Zone)
		from := reach
		reach = min(reach+headroom*level.fitWeight/level.weight, 1)
		level.divide(from, reach)
		warmest, connecting := level.warmest(), slices.ContainsFunc(byPriority[priority], func(m *member.Listing) bool { return m.Node.Connecting.Load() })
		v.connecting = v.connecting || connecting
		for _, t := range level.tiers {
			t.warmest, t.connecting = warmest, connecting
		}
		v.tiers = append(v.tiers, level.tiers...)
	}
	v.cheap = weight <= cheapWeight && !r.config().Policy.slowRebuild
	return v
}

// tierLike returns the tier with t's priority and zone, or nil.
func (v *view) tierLike(t *tier) *tier {
	if i := slices.IndexFunc(v.tiers, func(o *tier) bool { return o.priority == t.priority && o.zone == t.zone }); i >= 0 {
		return v.tiers[i]
	}
	return nil
}

// updatePicker gives t the picker of its priority and zone, and updates that only if the
// fit members differ.
func (r *Router) updatePicker(t *tier, old *view) (updated bool) {
	var had []entry
	if was := old.tierLike(t); was != nil {
		t.picker, had = was.picker, was.fit
	} else {
		// Gateways that start together must not all begin with the same member.
		t.picker = r.config().Policy.newPicker(r, rota.StartAt(uint64(rand.Uint32())))
	}
	if updated = !slices.Equal(had, t.fit); updated {
		t.picker.Update(t.fitNodes())
	}
	return updated
}

func (t *tier) shareOf(n *member.Node) float64 { return float64(n.Weight()) / t.weight }

func (t *tier) fitNodes() []*member.Node {
	nodes := make([]*member.Node, len(t.fit))
	for i, e := range t.fit {
		nodes[i] = e.node
	}
	return nodes
}
