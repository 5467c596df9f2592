package route

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/rendezvous"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/member"
)

// A search holds the inputs and findings of one fallback.
type search struct {
	router   *Router
	past     *attempt.History
	tried    map[string]bool // the same, if there are many
	tier     *tier           // where the picker chose, or nil
	key      rota.Key
	seed     uint64
	leases   int // see Router.openLeases
	now      time.Duration
	standard Standard
	want     func(*member.Node) bool // may be nil

	// onlyRefusing limits a last resort to the members that refuse connections. Such a member
	// is not known to be worse: it has restarted since, or trying it costs no time.
	onlyRefusing bool

	sawAny  bool // some member met the standard, even if it had been tried
	sawFull bool // some member would have done, but had no room
}

func (r *Router) newSearch(req *Request, now time.Duration) search {
	seed, keyed := req.Key.Hash()
	if req.Session != nil {
		seed, keyed = req.Session.Key.Hash()
	}
	if !keyed {
		seed = rand.Uint64()
	}
	s := search{router: r, past: req.Past, tried: req.Past.AsSet(), tier: req.tier, key: req.Key, seed: seed, now: now}
	if r.gate.Bounded() {
		s.leases = r.openLeases(req)
	}
	return s
}

// bestOfTiers searches the tiers in order of priority.
func (s *search) bestOfTiers(v *view, entriesOf func(*tier) []entry) *member.Node {
	if s.standard == withinBound && !s.router.gate.Bounded() || s.standard == reachable && (s.past == nil || s.past.Arrived()) {
		return nil // this standard is not in use
	}
	if slices.Index(v.tiers, s.tier) > 0 { // work that has spilled stays with the backups
		if n := s.best(entriesOf(s.tier), s.tier); n != nil {
			return n
		}
	}
	for _, t := range v.tiers {
		if n := s.best(entriesOf(t), t); n != nil {
			return n
		}
	}
	return nil
}

// lastChoice shrinks a weight so far that any other member comes first.
const lastChoice = 1e-30

// best returns the first member that will do in rendezvous order. For a key that order
// is the same on every gateway and in every release.
func (s *search) best(entries []entry, t *tier) (best *member.Node) {
	least, avoidsConnecting := math.Inf(1), s.router.avoidsConnecting(t, s.key)
	for _, e := range entries {
		draw, weight := rendezvous.Draw(s.seed, e.seed), float64(e.weight)
		if !rendezvous.MayBeat(draw, weight, least) || !s.willDo(e.node, t) { // the first touches no member's state
			continue
		}
		if avoidsConnecting && e.node.Connecting.Load() {
			weight *= lastChoice
		}
		if score := rendezvous.Score(draw, weight*s.router.warmth(e.node, s.now)); score < least {
			best, least = e.node, score
		}
	}
	return best
}

func (s *search) willDo(n *member.Node, t *tier) bool {
	if !Meets(n, n.State(), s.standard) || s.onlyRefusing && !n.RefusesQuickly() || s.want != nil && !s.want(n) {
		return false
	}
	if (s.standard == reachable || s.past.SkipsUnreachable()) && n.LastUnreachable() {
		return false
	}
	s.sawAny = true
	if s.past.Paused() && !n.MayRedial(s.now) || s.tried[n.ID] || s.tried == nil && s.past.Includes(n.ID) {
		return false
	}
	if n.Room.Full() {
		s.sawFull = true
		return false
	}
	return s.standard != withinBound || s.router.gate.UnderBound(&n.Room, t.shareOf(n), s.leases)
}
