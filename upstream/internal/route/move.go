package route

import (
	"math"
	"math/rand/v2"

	"github.com/rota/rota/internal/base/mix"
	"github.com/rota/rota/internal/base/rendezvous"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// This file chooses where a session moves. Nothing in it depends on the caller's own zone,
// policy or load, because the session's requests may be with several callers at once.

// A healthyLevel is the fit members of one priority, in all zones.
type healthyLevel struct {
	priority         int
	healthy, probing []*member.Listing
	reach            float64 // as a tier's, but counting only the healthy
}

func (v *view) healthyLevels() (levels []healthyLevel) {
	var reach float64
	for i := 0; i < len(v.tiers); {
		l := healthyLevel{priority: v.tiers[i].priority}
		var weight, healthyWeight float64
		for first := i; i < len(v.tiers) && v.tiers[i].priority == l.priority; i++ {
			if i > first+1 {
				continue // the first remote tier has the members of them all
			}
			for _, e := range v.tiers[i].all {
				weight += float64(e.weight)
				if state := e.node.State(); state == health.Healthy {
					l.healthy, healthyWeight = append(l.healthy, e.node.Listing()), healthyWeight+float64(e.weight)
				} else if state == health.Probing {
					l.probing = append(l.probing, e.node.Listing())
				}
			}
		}
		reach = min(reach+headroom*healthyWeight/weight, 1)
		l.reach = reach
		levels = append(levels, l)
	}
	return levels
}

func seedOf(s *attempt.Session) uint64 {
	if hash, ok := s.Key.Hash(); ok {
		return hash
	}
	return rand.Uint64()
}

// moveTarget returns a healthy member, or nil. Sessions spill to backups in the same
// proportion as other work.
func (r *Router) moveTarget(levels []healthyLevel, s *attempt.Session, skip func(*member.Node) bool) *member.Node {
	seed := seedOf(s)
	for _, l := range levels {
		if mix.Fraction(mix.Stream(seed, 1))*levels[len(levels)-1].reach < l.reach {
			if n := r.targetAmong(l.healthy, s, seed, skip); n != nil {
				return n
			}
			break
		}
	}
	for _, l := range levels {
		if n := r.targetAmong(l.healthy, s, seed, skip); n != nil {
			return n
		}
	}
	return nil
}

// probeFor returns a member that is probing, or nil.
func (r *Router) probeFor(levels []healthyLevel, s *attempt.Session, skip func(*member.Node) bool) *member.Node {
	for _, l := range levels {
		if n := r.targetAmong(l.probing, s, seedOf(s), skip); n != nil {
			return n
		}
	}
	return nil
}

// targetAmong returns the session's Backup if that is among the members. Otherwise it returns the first
// in rendezvous order, on the side of the zone's border where the session belongs if there is one.
func (r *Router) targetAmong(members []*member.Listing, s *attempt.Session, seed uint64, skip func(*member.Node) bool) *member.Node {
	now, share := r.clock.Now(), zoneShare(members, s.Zone)
	stays := mix.Fraction(mix.Stream(seed, 2)) < share
	var best *member.Node
	least, bestBelongs := math.Inf(1), false
	for _, m := range members {
		if m.ID == s.Backup && !skip(m.Node) {
			return m.Node
		}
		belongs := share == 0 || sameZone(m.Zone, s.Zone) == stays
		if bestBelongs && !belongs || skip(m.Node) {
			continue
		}
		score := rendezvous.Score(rendezvous.Draw(seed, m.Node.Seed), float64(m.Weight)*r.warmth(m.Node, now))
		if score < least || belongs && !bestBelongs {
			best, least, bestBelongs = m.Node, score, belongs
		}
	}
	return best
}

// zoneShare returns the part of its own work that a zone can carry, as [level.divide]
// reckons it. It is 0 if zones are to be ignored.
func zoneShare(members []*member.Listing, zone string) float64 {
	if zone == "" {
		return 0
	}
	weights, total := map[string]float64{}, 0.0
	for _, m := range members {
		weights[zoneKey(m.Zone)] += float64(m.Weight)
		total += float64(m.Weight)
	}
	if total == 0 || weights[""] > 0 {
		return 0
	}
	return weights[zoneKey(zone)] * float64(len(weights)) / total
}
