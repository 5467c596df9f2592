package route

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// A Standard is what a member must meet to be given a request.
type Standard = int

// The standards, in the order in which they are tried.
const (
	withinBound Standard = iota // fit, and under LoadBound
	reachable                   // fit, and its latest attempt was not Unreachable
	Fit
	notDown // ejected, or probing with its permit taken: it may do part of its work
	anyone  // not draining, and there can be a connection to it
)

// Meets reports whether a member in the given state meets a standard of health.
func Meets(n *member.Node, state health.State, s Standard) bool {
	switch s {
	case anyone:
		return !state.Leaving() && !n.Status().Unconnected
	case notDown:
		return !state.Leaving() && state != health.Down
	default:
		return state == health.Healthy || state == health.Probing && !n.Room.ProbeTaken()
	}
}

// A Lack says why there is no member for a request.
type Lack int

// The reasons. The zero Lack comes with a member.
const (
	NoRoom    Lack = iota + 1
	Pending        // a member may still pass its first check
	NoneFit        // some are in the list and not draining
	NoMembers      // none is
	Closed
)

// Fallback finds a member when the picker's choice will not do, and for retries.
// It returns the standard that the member met.
//
// It does not step to the next member, which would double that one's load, and
// it does not ask the picker again, which would cost somebody else a turn.
func (r *Router) Fallback(req *Request, now time.Duration) (*member.Node, Standard, Lack) {
	for {
		changes, v := r.changes.Load(), r.viewFor(req)
		if v == nil {
			return nil, 0, Closed
		}
		n, met, lack := r.searchVacancies(v, req, now)
		if n != nil || r.view.Load() == cmp.Or(v.whole, v) && (lack == NoRoom || r.changes.Load() == changes) {
			return n, met, lack
		}
	}
}

// searchVacancies is searchAll, but while the group is saturated it searches only the
// members that may have room.
func (r *Router) searchVacancies(v *view, req *Request, now time.Duration) (*member.Node, Standard, Lack) {
	if req.Past != nil || req.Only != nil || !r.gate.Limited() {
		return r.searchAll(v, req, now)
	}
	if nodes, lowest, known := r.gate.Vacancies(func(n *member.Node, s Standard) bool { return Meets(n, n.State(), s) }); known {
		return r.searchAmong(nodes, lowest, v, req, now)
	}
	n, met, lack := r.searchAll(v, req, now)
	if lack == NoRoom || lack == Pending {
		// Search once more with the releases being recorded, so that none is missed.
		round := r.gate.RecordVacancies()
		if n, met, lack = r.searchAll(v, req, now); (lack == NoRoom || lack == Pending) && r.view.Load() == v {
			r.gate.ConfirmFull(round, met)
		}
	}
	return n, met, lack
}

// searchAll returns, with NoRoom, the lowest standard that it tried.
func (r *Router) searchAll(v *view, req *Request, now time.Duration) (*member.Node, Standard, Lack) {
	s, lowest := r.newSearch(req, now), anyone
	if r.config().ChecksRequired {
		lowest = notDown
	}
	for s.standard = withinBound; s.standard <= lowest; s.standard++ {
		if n := s.bestOfTiers(v, func(t *tier) []entry { return t.all }); n != nil {
			return n, s.standard, 0
		}
		if s.standard < Fit {
			continue
		}
		if req.OnlyFit && !s.sawFull || s.onlyRefusing {
			break
		}
		// Waiting for a member, or keeping the answer that one gave, is better than
		// a member that is known to be worse.
		if s.sawFull {
			return nil, s.standard, NoRoom
		}
		s.onlyRefusing = s.sawAny && req.Past.Arrived()
	}
	switch {
	case len(v.tiers) == 0:
		return nil, 0, NoMembers
	case lowest < anyone && !s.sawAny && v.anyPending():
		return nil, lowest, Pending
	default:
		return nil, 0, NoneFit
	}
}

func (v *view) anyPending() bool {
	return slices.ContainsFunc(v.tiers, func(t *tier) bool {
		return slices.ContainsFunc(t.all, func(e entry) bool { return e.node.Status().Pending })
	})
}

// searchAmong searches a few of the members, down to a given standard.
func (r *Router) searchAmong(nodes []*member.Node, lowest Standard, v *view, req *Request, now time.Duration) (*member.Node, Standard, Lack) {
	entriesOf := func(t *tier) (entries []entry) {
		for _, n := range nodes {
			if m := n.Listing(); t.offers(m, r.config().Zone) {
				entries = append(entries, entry{n, n.Seed, m.Weight})
			}
		}
		return entries
	}
	s := r.newSearch(req, now)
	for s.standard = withinBound; s.standard <= lowest; s.standard++ {
		if n := s.bestOfTiers(v, entriesOf); n != nil {
			return n, s.standard, 0
		}
	}
	return nil, lowest, NoRoom
}
