package route

import "github.com/rota/rota/upstream/internal/member"

// A Standby says why a fit member gets only the work that others cannot take.
type Standby int

// The reasons. The zero Standby is a member that gets first choices.
const (
	Backup Standby = iota + 1
	OtherZone
)

// StandingBy returns the fit members whose tier gets no first choices, with the reason.
func (r *Router) StandingBy() map[*member.Node]Standby {
	v := r.view.Load()
	if v == nil {
		return nil
	}
	const rounding = 1e-9
	hasShare, priorityHasShare := make([]bool, len(v.tiers)), map[int]bool{}
	var reach float64
	for i, t := range v.tiers {
		if t.reach > reach+rounding {
			hasShare[i], priorityHasShare[t.priority], reach = true, true, t.reach
		}
	}
	reasons := map[*member.Node]Standby{}
	for i, t := range v.tiers {
		if hasShare[i] {
			continue
		}
		reason := Backup
		if priorityHasShare[t.priority] {
			reason = OtherZone
		}
		for _, e := range t.fit {
			reasons[e.node] = reason
		}
	}
	return reasons
}
