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
	given      map[*member.Node]bool // the same, if the picker is a user's own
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
func (r *Router) rebuild() {
	r.stale.Store(false)
	old := r.view.Load()
	if old == nil {
		return
	}
	byPriority := map[int][]*member.Listing{}
	var weight, reach float64
	v, updated := new(view), false
	for _, m := range r.members {
		if !m.Drains() {
			byPriority[m.Priority] = append(byPriority[m.Priority], m)
			weight += float64(m.Weight)
		}
	}
	for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
		level := newLevel(byPriority[priority], r.cfg.Zone)
		from := reach
		reach = min(reach+headroom*level.fitWeight/level.weight, 1)
		level.divide(from, reach)
		warmest, connecting := level.warmest(), slices.ContainsFunc(byPriority[priority], func(m *member.Listing) bool { return m.Node.Connecting.Load() })
		v.connecting = v.connecting || connecting
		for _, t := range level.tiers {
			t.warmest, t.connecting = warmest, connecting
			updated = r.updatePicker(t, old) || updated
		}
		v.tiers = append(v.tiers, level.tiers...)
	}
	if r.cfg.Policy.Foreign {
		r.guardOwnPickers(v, updated || len(v.tiers) != len(old.tiers))
	}
	v.cheap = weight <= cheapWeight && !r.cfg.Policy.slowRebuild
	r.view.Store(v)
}

// updatePicker gives t the picker of its priority and zone, and updates that only if the
// fit members differ.
func (r *Router) updatePicker(t *tier, old *view) (updated bool) {
	var had []entry
	if i := slices.IndexFunc(old.tiers, func(o *tier) bool { return o.priority == t.priority && o.zone == t.zone }); i >= 0 {
		t.picker, had = old.tiers[i].picker, old.tiers[i].fit
	} else {
		// Gateways that start together must not all begin with the same member.
		t.picker = r.cfg.Policy.newPicker(r, rota.StartAt(uint64(rand.Uint32())))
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
