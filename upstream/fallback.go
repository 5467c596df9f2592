package upstream

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/mix"
)

// fallback finds a member when the picker's choice will not do, and for retries.
// It returns the standard that the member met.
//
// It does not step to the next member, which would double that one's load, and
// it does not ask the picker again, which would cost somebody else a turn.
func (g *Group[T]) fallback(v *view[T], r *request[T], now time.Duration) (*Node[T], standard, error) {
	seed, keyed := r.key.Hash()
	if !keyed {
		seed = rand.Uint64()
	}
	s := search[T]{group: g, past: r.past, tried: r.past.asSet(), seed: seed, now: now, standard: fit}
	if g.cfg.LoadBound != 0 {
		s.standard = withinBound
	}
	for ; s.standard <= anyone; s.standard++ {
		if s.standard == anyone && (s.sawFull || s.sawFit && r.past != nil && r.past.arrived) {
			// Waiting for a fit member, or keeping the answer that one gave, is
			// better than one that is known to be bad.
			break
		}
		if slices.Index(v.tiers, r.tier) > 0 { // work that has spilled stays with the backups
			if n := s.best(r.tier); n != nil {
				return n, s.standard, nil
			}
		}
		for _, t := range v.tiers {
			if n := s.best(t); n != nil {
				return n, s.standard, nil
			}
		}
	}
	if s.sawFull {
		return nil, 0, ErrFull
	}
	return nil, 0, rota.ErrNoNodes
}

type search[T any] struct {
	group    *Group[T]
	past     *failure
	tried    map[string]bool // the same, if there are many
	seed     uint64
	now      time.Duration
	standard standard

	sawFit  bool // some member met the standard, even if it had been tried
	sawFull bool // some member would have done, but had no room
}

// best returns the first member that will do in weighted rendezvous order, which
// is that of -ln(1-u)/weight, with u drawn from the seed and the member's ID.
// For a key that order is the same on every gateway and in every release.
func (s *search[T]) best(t *tier[T]) (best *Node[T]) {
	least := math.Inf(1)
	for _, e := range t.all {
		u, weight := fraction(mix.Hash(s.seed^e.seed)), float64(e.weight)
		// The logarithm is at least u, so most members are ruled out without it,
		// and without touching their state.
		if u >= least*weight || !s.willDo(e.node, t) {
			continue
		}
		if score := -math.Log1p(-u) / (weight * s.group.warmth(e.node, s.now)); score < least {
			best, least = e.node, score
		}
	}
	return best
}

func (s *search[T]) willDo(n *Node[T], t *tier[T]) bool {
	if !n.meets(n.status.Load().state, s.standard) {
		return false
	}
	s.sawFit = true
	if s.tried[n.id] || s.tried == nil && s.past.includes(n.id) {
		return false
	}
	if limit := s.group.cfg.MaxInFlight; limit > 0 && n.InFlight() >= limit {
		s.sawFull = true
		return false
	}
	return s.standard != withinBound || s.group.underBound(n, t)
}
