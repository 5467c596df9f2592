package route

import (
	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/member"
)

// A Picker makes first choices.
type Picker = rota.Picker[*member.Node]

// A Policy is a kind of picker, with what the rest of the group needs to know about it.
type Policy struct {
	Name        string
	UsesKeys    bool // a key decides the member
	UsesWeights bool
	UsesPeak    bool // answers and failures must update the member's peak latency
	FollowsLoad bool // it avoids a member that has much work
	UsesReports bool
	Foreign     bool // it is a user's own, so its choices are checked

	asFallback  bool // it ranks the members for a key as the fallback does
	slowRebuild bool // an update of the picker can take milliseconds
	newPicker   func(r *Router, start rota.Option) Picker
}

// Policies returns those that package upstream has names for.
func Policies() []Policy {
	type node = *member.Node
	id := func(n node) string { return n.ID }
	return []Policy{
		{Name: "mutex", newPicker: func(_ *Router, start rota.Option) Picker {
			return rota.NewMutex[node](nil, start)
		}},
		{Name: "atomic", newPicker: func(_ *Router, start rota.Option) Picker {
			return rota.NewAtomic[node](nil, start)
		}},
		{Name: "pow2", newPicker: func(_ *Router, start rota.Option) Picker {
			return rota.NewPow2[node](nil, start)
		}},
		{Name: "sharded", newPicker: func(_ *Router, start rota.Option) Picker {
			return rota.NewSharded[node](nil, start)
		}},
		{Name: "hash", UsesKeys: true, newPicker: func(*Router, rota.Option) Picker {
			return rota.NewHash[node](nil)
		}},
		{Name: "weighted", UsesWeights: true, newPicker: func(_ *Router, start rota.Option) Picker {
			return rota.NewWeighted(nil, node.Weight, start)
		}},
		{Name: "consistent", UsesKeys: true, UsesWeights: true, slowRebuild: true, newPicker: func(*Router, rota.Option) Picker {
			return rota.NewConsistent(nil, id, node.Weight)
		}},
		{Name: "rendezvous", UsesKeys: true, UsesWeights: true, asFallback: true, newPicker: func(*Router, rota.Option) Picker {
			return rota.NewRendezvous(nil, id, node.Weight)
		}},
		{Name: "least-loaded", UsesWeights: true, FollowsLoad: true, newPicker: newTwoChoices},
		{Name: "peak-ewma", UsesWeights: true, FollowsLoad: true, UsesPeak: true, newPicker: newTwoChoices},
		{Name: "shortest-queue", UsesWeights: true, FollowsLoad: true, UsesReports: true, newPicker: newShortestQueue},
	}
}

// OwnPolicy returns the policy of a user's own picker. Nothing is known about that, so it assumes the most.
func OwnPolicy(newPicker func() Picker) Policy {
	return Policy{
		Name: "custom", UsesKeys: true, UsesWeights: true, Foreign: true, slowRebuild: true,
		newPicker: func(*Router, rota.Option) Picker { return newPicker() },
	}
}
