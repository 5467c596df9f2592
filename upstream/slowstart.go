package upstream

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/rota/rota/internal/mix"
)

// Slow start needs nothing from the picker. A member with warmth f keeps a
// fraction f of its first choices, and the rest go to the fallback, where it
// competes with f times its weight. That gives it just the share of that weight.

func (g *Group[T]) startWarming(n *Node[T], now time.Duration) {
	if g.cfg.SlowStart > 0 {
		n.warmFrom.set(now)
	}
}

// warmth returns the fraction of its weight that a member should carry.
func (g *Group[T]) warmth(n *Node[T], now time.Duration) float64 {
	from := n.warmFrom.get()
	if from == 0 || now-from >= g.cfg.SlowStart {
		return 1
	}
	return max(0.1, float64(now-from)/float64(g.cfg.SlowStart))
}

// tooCold reports whether a first choice should go to the fallback. Under a keyed
// policy a key gets the same answer until the member is warm enough for it.
func (g *Group[T]) tooCold(n *Node[T], r *request[T], now time.Duration) bool {
	warmth := g.warmth(n, now)
	return warmth < 1 && fraction(mix.Stream(g.dice(r.key)^n.seed, 1)) >= warmth
}

// allowingForWarmth adjusts a load function. A warming member is nearly idle, so
// it would win every comparison and be the first choice twice as often as the
// others. Instead it forfeits half of them, and is favoured in the rest.
func (g *Group[T]) allowingForWarmth(load func(*Node[T]) float64) func(*Node[T]) float64 {
	if g.cfg.SlowStart == 0 {
		return load
	}
	return func(n *Node[T]) float64 {
		switch {
		case g.warmth(n, g.pulse.now.get()) == 1:
			return load(n)
		case rand.Uint32()&1 == 0:
			return math.Inf(1)
		default:
			return load(n)/2 - 1e-25 // beats an idle member's tie-breaker
		}
	}
}
