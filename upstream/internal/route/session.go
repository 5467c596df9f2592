package route

import (
	"slices"

	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// Keeps reports whether n is not healthy and still serves s, which may be nil.
func (r *Router) Keeps(n *member.Node, s *attempt.Session) bool {
	status := n.Status()
	return r.holds(n, status, s) && !r.unchecked(n, status)
}

// AwaitsCheck reports whether a session of n's has to wait for its first required check.
func (r *Router) AwaitsCheck(n *member.Node, s *attempt.Session) bool {
	status := n.Status()
	return status.Pending || r.holds(n, status, s) && r.unchecked(n, status)
}

// holds is Keeps, whatever the checks say.
func (r *Router) holds(n *member.Node, status *health.Status, s *attempt.Session) bool {
	if s == nil || s.Member != n.ID {
		return false
	}
	client, _ := s.Client.Hash()
	return n.Sessions.Keeps(client, r.clock.Now()) && (status.State == health.Draining || status.Silent || status.State == health.Probing)
}

// unchecked is for a member that is draining, whose status does not show its checks.
func (r *Router) unchecked(n *member.Node, status *health.Status) bool {
	return status.State == health.Draining && r.config().ChecksRequired && !n.PassedCheck.Load()
}

// ForSession returns the member for a session's attempt, which may be full. It returns nil
// if there is only a last resort. own is the session's member, or nil if that is not listed.
func (r *Router) ForSession(req *Request, own *member.Node, firstAttempt bool, skip func(*member.Node) bool) *member.Node {
	v, s := r.viewFor(req), req.Session
	if v == nil {
		return nil
	}
	if own == nil || req.Only != nil && !req.Only.Allows(own.Listing()) || skip(own) || !Meets(own, own.State(), Fit) && !own.Status().Pending && !r.holds(own, own.Status(), s) {
		return r.moveTarget(v.healthyLevels(), s, skip)
	}
	priority := own.Listing().Priority
	if v.needs(priority) {
		return own
	}
	// The view counts a member that is probing as fit, but it has proved nothing yet. It
	// must still get its probe, or with no new sessions it would never be back.
	var next *member.Node
	levels := slices.DeleteFunc(v.healthyLevels(), func(l healthyLevel) bool { return l.priority >= priority })
	if levels[len(levels)-1].reach == 1 {
		next = r.moveTarget(levels, s, skip)
	} else if firstAttempt {
		next = r.probeFor(levels, s, skip)
	}
	// Backups also take what the others have no room for, and the sample of a member that fails or hangs.
	if next == nil || next.Room.Full() || next.Room.ProbeTaken() || firstAttempt && (next.TakeDiverted() || r.quietTooLong(next, r.clock.Now())) {
		return own
	}
	return next
}

// needs reports whether the members before a priority leave some first choices to it.
func (v *view) needs(priority int) bool {
	for _, t := range v.tiers {
		if t.priority >= priority {
			break
		} else if t.reach == 1 {
			return false
		}
	}
	return true
}
