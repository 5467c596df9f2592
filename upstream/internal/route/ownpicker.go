package route

import (
	"slices"

	"github.com/rota/rota/upstream/internal/member"
)

// This file keeps a group sound under a picker that it knows nothing about.

// guardOwnPickers allows for a NewPicker that returns one picker from every call, perhaps
// inside a wrapper. That picker then holds whichever list it was given last. So each tier
// refuses a choice from outside its own members, which leaves the choice to the fallback,
// and the tier with the most work gives its list last. It needs r.mu.
func (r *Router) guardOwnPickers(v *view, changed bool) {
	for _, t := range v.tiers {
		t.given = make(map[*member.Node]bool, len(t.fit))
		for _, e := range t.fit {
			t.given[e.node] = true
		}
	}
	if !changed {
		return
	}
	r.answeredKeys.clear()
	if i := slices.IndexFunc(v.tiers, func(t *tier) bool { return len(t.fit) > 0 }); i >= 0 && (len(v.tiers) > 1 || len(r.view.Load().tiers) > 1) {
		v.tiers[i].picker.Update(v.tiers[i].fitNodes())
	}
}
