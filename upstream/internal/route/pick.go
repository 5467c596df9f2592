package route

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/mix"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/member"
)

// A Request holds the inputs and progress of one choice.
type Request struct {
	Key     rota.Key
	Past    *attempt.History // nil for a first attempt
	Session *attempt.Session // may be nil
	First   *member.Node     // the first choice, or nil
	tier    *tier            // where the picker made it

	Only   member.Filter // nil allows every member
	Subset *Subset       // what Only allows; nil until the router has asked, or to make it ask again

	Origin  attempt.Origin // Picked, unless only First will do, or it races an earlier attempt
	OnlyFit bool           // no last resort will do
}

// Pick sets the first choice of a first attempt. That is nil if the fallback must choose. The
// error is from a user's own picker.
func (r *Router) Pick(req *Request, now time.Duration) error {
	v := r.viewFor(req)
	if v == nil || len(v.tiers) == 0 {
		return nil
	}
	if r.clock.Tick(now); len(v.tiers) == 1 && r.config().SlowStart == 0 && !v.connecting {
		return v.tiers[0].pick(req)
	}
	return r.pickWithCare(v, req, now)
}

// pickWithCare is for a group with several tiers, or with members that warm up or connect.
func (r *Router) pickWithCare(v *view, req *Request, now time.Duration) error {
	err := r.tierFor(v, req.Key).pick(req)
	if err == nil && len(v.tiers) > 1 {
		err = r.tryBackupTier(v, req, now)
	}
	switch {
	case req.First == nil:
	case r.config().SlowStart != 0 && r.tooCold(req.First, req.tier, req.Key, now):
		r.passOnCold(v, req)
	case req.First.Connecting.Load() && r.avoidsConnecting(req.tier, req.Key):
		req.First = nil
	case r.config().Zone != "":
		r.spillIfSlow(v, req, now)
	}
	return err
}

// PickAmong gives the request another first choice, which want accepts, and reports whether there
// is one. A key that has its member does not move, since that would spread a flood of one key.
func (r *Router) PickAmong(req *Request, want func(*member.Node) bool, now time.Duration) bool {
	v := r.viewFor(req)
	if _, keyed := r.routingKey(req.Key); v == nil || keyed {
		return false
	}
	s := r.newSearch(req, now)
	s.standard, s.want = Fit, want
	for _, t := range v.tiers {
		if n := s.best(t.all, t); n != nil {
			req.First, req.tier = n, t
			return true
		}
	}
	return false
}

// WithinBound reports whether LoadBound lets the picker's choice have the request.
func (r *Router) WithinBound(req *Request) bool {
	return !r.gate.Bounded() || r.gate.UnderBound(&req.First.Room, req.tier.shareOf(req.First), r.openLeases(req))
}

// tierFor returns the tier for a first choice, from a view that has one.
func (r *Router) tierFor(v *view, key rota.Key) *tier {
	first, last := v.tiers[0], v.tiers[len(v.tiers)-1]
	if first.reach == last.reach {
		return first
	}
	point := mix.Fraction(mix.Hash(r.dice(key))) * last.reach
	for _, t := range v.tiers {
		if point < t.reach {
			return t
		}
	}
	return last
}

// pick sets the request's first choice from a tier. The choice is nil if the
// picker has none, and the fallback then chooses.
func (t *tier) pick(req *Request) error {
	n, err := t.picker.Pick(req.Key)
	if err != nil {
		if n = nil; !errors.Is(err, rota.ErrNoNodes) {
			return err
		}
	}
	if t.given != nil && !t.given[n] {
		n = nil
	}
	req.tier, req.First = t, n
	return nil
}

// leases returns a member's load, for a policy that follows it.
func (r *Router) leases(n *member.Node) int {
	if n.Refusals.Any() {
		return n.Meter.InFlight() + n.Refusals.Load(r.clock)
	}
	return n.Meter.InFlight()
}

// routingKey returns the key's hash, if the policy chooses members by it.
func (r *Router) routingKey(key rota.Key) (hash uint64, ok bool) {
	hash, ok = key.Hash()
	return hash, ok && r.config().Policy.UsesKeys
}

// dice returns a random number, or under a keyed policy the key's own, so that
// chance does not split one key's requests.
func (r *Router) dice(key rota.Key) uint64 {
	if hash, ok := r.routingKey(key); ok {
		return mix.Hash(hash)
	}
	return rand.Uint64()
}
