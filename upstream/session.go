package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rota/rota"
)

// A Session is work that should stay on one member, and move as a whole when it cannot.
type Session struct {
	// Member is the ID of the member that has the session. It need not be listed any more.
	Member string

	// Key decides where the session moves, under any policy. Requests with the same Key and Zone
	// move to the same member, in every group with the same members and health. With
	// [rota.NoKey] each moves at random.
	Key rota.Key

	// Zone is the zone to prefer in a move. Give the one where the session began: with each
	// caller's own, callers in different zones would disagree. "" prefers none.
	Zone string

	// Client names who is asking, so that one client's failures count against the
	// member only once. It may be [rota.NoKey].
	Client rota.Key
}

// AcquireSession leases the session's member, and waits as [Group.Acquire] does while that
// is full. It leases another if the member is unknown or unfit, or is a backup that is no longer
// needed. A member that stops answering still gets its sessions for 2 s, in case it has only
// paused. If the work succeeds on another member, ask [Group.SessionMoves].
//
// A session never moves only because of its zone. Retries and rescues go where the session
// would move, and there are no hedges. Do not change s until its leases are finished.
func (g *Group[T]) AcquireSession(ctx context.Context, s *Session) (Lease[T], error) {
	if err := ctx.Err(); err != nil {
		return Lease[T]{}, err
	}
	if g.shedder.Limiting() && g.sheds() {
		return Lease[T]{}, ErrShed
	}
	var refused []*Node[T] // they became unfit after they were chosen
	for {
		n := g.homeOf(s, true, func(n *Node[T]) bool { return slices.Contains(refused, n) })
		r := request[T]{key: s.Client, session: s, first: n}
		if n != nil {
			r.origin = pinned
		}
		lease, err := g.placeOrWait(ctx, r)
		if n == nil || !errors.Is(err, rota.ErrNoNodes) {
			return lease, err
		}
		refused = append(refused, n)
	}
}

// SessionMoves reports whether the member that has done a session's work should become its
// Member. It should not if the work was only retried there, and the session's own is still in use.
func (g *Group[T]) SessionMoves(s *Session, to string) bool {
	own, next := g.roster.find(s.Member), g.roster.find(to)
	switch {
	case to == s.Member:
		return false
	case own == nil || !own.state().fit() && !g.keeps(own, s):
		return true
	default: // it may be returning from a backup
		return next != nil && next.listing.Load().Priority < own.listing.Load().Priority
	}
}

// placeAgain places a session's retry or rescue. It returns [rota.ErrNoNodes] to leave that
// to the fallback.
func (g *Group[T]) placeAgain(r *request[T], now time.Duration) (Lease[T], error) {
	n := g.homeOf(r.session, false, func(n *Node[T]) bool {
		return r.past.includes(n.id) || r.past.skipsUnreachable() && n.lastUnreachable() || n.status.Load().Pending
	})
	if n == nil {
		return Lease[T]{}, rota.ErrNoNodes
	}
	if lease, ok := g.admit(n, r, fit, now); ok {
		return lease, nil
	}
	return Lease[T]{}, g.whyNot(n, r.session)
}

// homeOf returns the member for a session's attempt, which may be full. It returns nil
// if there is only a last resort.
func (g *Group[T]) homeOf(s *Session, firstAttempt bool, skip func(*Node[T]) bool) *Node[T] {
	v, own := g.router.view.Load(), g.roster.find(s.Member)
	if v == nil {
		return nil
	}
	if own == nil || skip(own) || !own.meets(own.state(), fit) && !own.status.Load().Pending && !g.keeps(own, s) {
		return g.router.newHome(v.healthyLevels(), s, skip)
	}
	priority := own.listing.Load().Priority
	if v.needs(priority) {
		return own
	}
	// The view counts a member that is probing as fit, but it has proved nothing yet. It
	// must still get its probe, or with no new sessions it would never be back.
	var next *Node[T]
	levels := slices.DeleteFunc(v.healthyLevels(), func(l healthyLevel[T]) bool { return l.priority >= priority })
	if levels[len(levels)-1].reach == 1 {
		next = g.router.newHome(levels, s, skip)
	} else if firstAttempt {
		next = g.router.probeFor(levels, s, skip)
	}
	// Backups also take what the others have no room for, and the sample of a member that fails or hangs.
	if next == nil || next.room.Full() || next.room.ProbeTaken() || firstAttempt && (next.yield() || g.quietTooLong(next, g.clock.Now())) {
		return own
	}
	return next
}

// needs reports whether the members before a priority leave some first choices to it.
func (v *view[T]) needs(priority int) bool {
	for _, t := range v.tiers {
		if t.priority >= priority {
			break
		} else if t.reach == 1 {
			return false
		}
	}
	return true
}
