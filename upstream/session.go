package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/route"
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

	// Backup is the ID of a backup that had the session before Member, as before a visit to a canary.
	// If the session has to move to that priority, it goes back there. It may be "".
	Backup string
}

// AcquireSession leases the session's member, and waits as [Group.Acquire] does while that
// is full. It leases another if the member is unknown or unfit, or is a backup that is no longer
// needed. A member that stops answering still gets its sessions for 2 s, in case it has only
// paused. If the work succeeds on another member, ask [Group.SessionMoves].
//
// A session never moves only because of its zone. Retries and rescues go where the session
// would move, and there are no hedges. Under [Rules.Only], a session whose member is not
// allowed is served where it would move among those that are. Do not change s until its leases are finished.
func (g *Group[T]) AcquireSession(ctx context.Context, s *Session) (Lease[T], error) {
	r := request{Request: route.Request{Key: s.Client, Session: (*attempt.Session)(s)}, began: g.clock.Now()}
	if g.wider != nil {
		g.applyRules(&r)
	}
	l, err := g.acquireSession(ctx, r)
	if err != nil {
		l, err = g.keepTrying(ctx, r, err, g.acquireSession)
	}
	return Lease[T]{l}, err
}

// SessionMoves reports whether the member that has done a session's work should become its
// Member. It should not if the work was only retried there, and the session's own is still in use.
func (g *Group[T]) SessionMoves(s *Session, to string) bool {
	own, next := g.roster.Find(s.Member), g.roster.Find(to)
	switch {
	case to == s.Member:
		return false
	case own == nil || !own.State().Fit() && !g.router.Keeps(own, (*attempt.Session)(s)):
		return true
	case own.Hang().IsRepeated(): // it has too few sessions to be ejected
		return true
	default: // it may be returning from a backup
		return next != nil && next.Listing().Priority < own.Listing().Priority
	}
}

func (g *core) acquireSession(ctx context.Context, work request) (lease, error) {
	if err := ctx.Err(); err != nil {
		return lease{}, err
	}
	var refused []*member.Node // they became unfit after they were chosen
	skip := func(n *member.Node) bool { return slices.Contains(refused, n) }
	for admitted := false; ; admitted = true {
		r := work
		r.version = g.router.Version()
		n := g.router.ForSession(&r.Request, g.roster.Find(r.Session.Member), true, skip)
		if r.First = n; n != nil {
			r.Origin = attempt.Pinned
		}
		if !admitted && g.shedder.Limiting() && !g.admitsUnderLimit(&r) {
			return lease{}, g.refuse()
		}
		switch l, err := g.placeOrWait(ctx, r); {
		case errors.Is(err, errChooseAgain):
			refused = nil
		case n != nil && errors.Is(err, rota.ErrNoNodes):
			refused = append(refused, n)
		default:
			return l, err
		}
	}
}

// outdated reports whether a change has given a waiting session another member. One with no key
// moves at random, so for it no third member is better than the one that it is moving to.
func (g *core) outdated(r *request) bool {
	if r.version == g.router.Version() {
		return false
	}
	own := g.roster.Find(r.Session.Member)
	next := g.router.ForSession(&r.Request, own, false, func(*member.Node) bool { return false })
	return next != nil && next != r.First && (next == own || r.First == own || r.Session.Key != rota.NoKey)
}

// placeAgain places a session's retry or rescue. It returns [rota.ErrNoNodes] to leave that
// to the fallback.
func (g *core) placeAgain(r *request, now time.Duration) (lease, error) {
	n := g.router.ForSession(&r.Request, g.roster.Find(r.Session.Member), false, func(n *member.Node) bool {
		return r.Past.Includes(n.ID) || r.Past.SkipsUnreachable() && n.LastUnreachable() || r.Past.Paused() && !n.MayRedial(now) || g.router.AwaitsCheck(n, r.Session)
	})
	if n == nil {
		return lease{}, rota.ErrNoNodes
	}
	if l, ok := g.admit(n, r, route.Fit, now); ok {
		return l, nil
	}
	r.First = n // to wait for
	return lease{}, g.whyNot(n, r)
}

// whyNot returns the error for a session's member that gave no lease.
func (g *core) whyNot(n *member.Node, r *request) error {
	switch {
	case g.router.Closed():
		return ErrClosed
	case r.Only != nil && !r.Only.Allows(n.Listing()), r.Past.Paused() && !n.Room.Full():
		return rota.ErrNoNodes
	case g.router.AwaitsCheck(n, r.Session):
		return errPending
	case n.State() == health.Healthy || g.router.Keeps(n, r.Session):
		return ErrFull
	default:
		return rota.ErrNoNodes
	}
}
