package upstream

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/route"
)

// A Member is something that can serve.
type Member[T any] struct {
	ID       string // identity: load and health follow it across updates
	Value    T
	Weight   int    // 0 means 1; to stop traffic, set Draining
	Priority int    // 0 first; higher numbers are backups
	Draining bool   // finishes its work, takes no more
	Zone     string // where it runs, in any letter case; see Config.Zone
	Name     string // for people, such as its pod's name; it is only shown

	MaxInFlight int // the most leases open on it; 0 means Config.MaxInFlight

	// Instance tells apart the servers that have this ID one after another, as a pod's
	// UID does. A change counts as a removal and an addition in one step: health, checks
	// and [Group.Drain] start afresh, and keys stay.
	Instance string
	// NotReady keeps a member listed while it cannot serve, so that [Group.Drain] holds.
	// Its state is Draining, and it gets no new work of any kind. When it is ready again,
	// its ejection ends and its checks start afresh.
	NotReady bool
}

func memberOf[T any](l *member.Listing) *Member[T] { return l.Public.(*Member[T]) }

// specsOf returns a copy of members for the roster, sorted by ID and with the weights filled in.
func specsOf[T any](members []Member[T]) ([]member.Spec, error) {
	specs := make([]member.Spec, len(members))
	for i, m := range members {
		switch {
		case m.ID == "":
			return nil, fmt.Errorf("upstream: the member at index %d has an empty ID", i)
		case m.Weight < 0:
			return nil, fmt.Errorf("upstream: member %q has a negative weight, %d", redact.URL(m.ID), m.Weight)
		case m.MaxInFlight < 0:
			return nil, fmt.Errorf("upstream: member %q has a negative MaxInFlight, %d", redact.URL(m.ID), m.MaxInFlight)
		case m.Priority < 0:
			return nil, fmt.Errorf("upstream: member %q has a negative priority, %d", redact.URL(m.ID), m.Priority)
		}
		m.Weight = max(m.Weight, 1)
		specs[i] = member.Spec{
			ID: m.ID, Zone: m.Zone, Name: m.Name, Instance: m.Instance, Weight: m.Weight, Priority: m.Priority,
			MaxInFlight: m.MaxInFlight, Draining: m.Draining, NotReady: m.NotReady, Public: &m,
		}
	}
	slices.SortFunc(specs, func(a, b member.Spec) int { return strings.Compare(a.ID, b.ID) })
	for i := 1; i < len(specs); i++ {
		if specs[i].ID == specs[i-1].ID {
			return nil, fmt.Errorf("upstream: duplicate member ID %q", redact.URL(specs[i].ID))
		}
	}
	return specs, nil
}

// checkWeights refuses weights that the policy cannot honour.
func checkWeights(specs []member.Spec, policy *route.Policy) error {
	firstOf := map[int]*member.Spec{} // by priority
	for i := 0; i < len(specs) && !policy.UsesWeights; i++ {
		switch m, first := &specs[i], firstOf[specs[i].Priority]; {
		case m.Draining, m.NotReady:
		case first == nil:
			firstOf[m.Priority] = m
		case first.Weight != m.Weight:
			return fmt.Errorf("upstream: policy %q needs equal weights, but %q has %d and %q has %d; use %q or %q",
				policy.Name, redact.URL(first.ID), first.Weight, redact.URL(m.ID), m.Weight, Weighted, Consistent)
		}
	}
	return nil
}
