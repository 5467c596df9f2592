package route

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/mix"
	"github.com/rota/rota/upstream/internal/member"
)

// Slow start needs nothing from the picker. A member with warmth f keeps a
// fraction f of its first choices, and the rest go to the fallback, where it
// competes with f times its weight. That gives it just the share of that weight.

// StartWarming begins a member's slow start. Refresh the view afterwards.
func (r *Router) StartWarming(n *member.Node, now time.Duration) {
	if r.config().SlowStart > 0 {
		n.WarmingSince.Set(now)
		r.stale.Store(true) // it may have been the warmest
	}
}

// warmth returns the fraction of its weight that a member should carry.
func (r *Router) warmth(n *member.Node, now time.Duration) float64 {
	from := n.WarmingSince.Get()
	if from == 0 || now-from >= r.config().SlowStart {
		return 1
	}
	return max(0.1, float64(now-from)/float64(r.config().SlowStart))
}

func (r *Router) warming(n *member.Node) bool {
	return r.config().SlowStart != 0 && r.warmth(n, r.clock.Coarse()) < 1
}

// warmest returns the fit member that has been warming for longest, or nil.
func (l level) warmest() (warmest *member.Node) {
	for _, t := range l.tiers {
		for _, e := range t.fit {
			if warmest == nil || e.node.WarmingSince.Get() < warmest.WarmingSince.Get() {
				warmest = e.node
			}
		}
	}
	return warmest
}

// tooCold reports whether a first choice from t should go to the fallback. Under a keyed
// policy a key gets the same answer until the member is warm enough for it. Only a warmer
// member can relieve n, so while all warm alike they keep their keys.
func (r *Router) tooCold(n *member.Node, t *tier, key rota.Key, now time.Duration) bool {
	warmth := r.warmth(n, now)
	if warmth < 1 && t.warmest != nil {
		warmth /= r.warmth(t.warmest, now)
	}
	// A fallback with the same ranking would often choose the member again, so there it decides alone.
	_, keyed := key.Hash()
	return warmth < 1 && (keyed && r.config().Policy.asFallback || mix.Fraction(mix.Stream(r.dice(key)^n.Seed, 1)) >= warmth)
}

// allowingForWarmth adjusts a load function. A warming member is nearly idle, so
// it would win every comparison and be the first choice twice as often as the
// others. Instead it forfeits half of them, and is favoured in the rest.
func (r *Router) allowingForWarmth(load func(*member.Node) float64) func(*member.Node) float64 {
	if r.config().SlowStart == 0 {
		return load
	}
	return func(n *member.Node) float64 {
		switch {
		case !r.warming(n):
			return load(n)
		case rand.Uint32()&1 == 0:
			return math.Inf(1)
		default:
			return load(n) / 2
		}
	}
}
