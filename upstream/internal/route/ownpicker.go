package route

import (
	"slices"

	"github.com/rota/rota/upstream/internal/member"
)

// This file keeps a group sound under a picker that it knows nothing about.

// A NewPicker may return one picker from every call, perhaps inside a wrapper. That picker then
// holds whichever list it was given last.

// guard makes each tier refuse a choice from outside its own members, which leaves the choice
// to the fallback.
func (v *view) guard() {
	for _, t := range v.tiers {
		t.given = make(map[*member.Node]bool, len(t.fit))
		for _, e := range t.fit {
			t.given[e.node] = true
		}
	}
}

// restoreOwnPicker lets the tier with the most work give its list last. It needs Router.mu.
func (v *view) restoreOwnPicker() {
	if i := slices.IndexFunc(v.tiers, func(t *tier) bool { return len(t.fit) > 0 }); i >= 0 {
		v.tiers[i].picker.Update(v.tiers[i].fitNodes())
	}
}
