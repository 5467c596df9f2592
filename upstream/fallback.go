package upstream

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/mix"
)

// A standard is what a member must meet to be given a request. They are tried
// in this order.
type standard int

const (
	withinBound standard = iota // fit, and under LoadBound
	fit
	anyone // not draining
)

// meets reports whether a member in the given state meets a standard of health.
func (n *Node[T]) meets(state State, s standard) bool {
	if s == anyone {
		return !state.leaving()
	}
	return state == Healthy || state == Probing && !n.probeTaken.Load()
}

// fallback finds a member when the picker's choice will not do, and for retries.
// It returns the standard that the member met.
//
// It does not step to the next member, which would double that one's load, and
// it does not ask the picker again, which would cost somebody else a turn.
func (r *router[T]) fallback(v *view[T], req *request[T], gate *gate[T], now time.Duration) (*Node[T], standard, error) {
	seed, keyed := req.key.Hash()
	if !keyed {
		seed = rand.Uint64()
	}
	s := search[T]{router: r, gate: gate, past: req.past, tried: req.past.asSet(), seed: seed, now: now, standard: fit}
	if gate.bounded() {
		s.standard = withinBound
	}
	for ; s.standard <= anyone; s.standard++ {
		if s.standard == anyone && (s.sawFull || s.sawFit && req.past != nil && req.past.arrived) {
			// Waiting for a fit member, or keeping the answer that one gave, is
			// better than one that is known to be bad.
			break
		}
		if slices.Index(v.tiers, req.tier) > 0 { // work that has spilled stays with the backups
			if n := s.best(req.tier); n != nil {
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

// A search holds the inputs and findings of one fallback.
type search[T any] struct {
	router   *router[T]
	gate     *gate[T]
	past     *pastAttempt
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
		if score := -math.Log1p(-u) / (weight * s.router.warmth(e.node, s.now)); score < least {
			best, least = e.node, score
		}
	}
	return best
}

func (s *search[T]) willDo(n *Node[T], t *tier[T]) bool {
	if !n.meets(n.state(), s.standard) {
		return false
	}
	s.sawFit = true
	if s.tried[n.id] || s.tried == nil && s.past.includes(n.id) {
		return false
	}
	if s.gate.full(n) {
		s.sawFull = true
		return false
	}
	return s.standard != withinBound || s.gate.underBound(n, t.weight)
}
