package upstream

import (
	"errors"
	"time"

	"github.com/rota/rota/upstream/internal/member"
)

// This file takes what a caller has learned about a member by other means than an outcome.

// ErrConnecting tells [Group.SetConnection] that a connection is being made.
var ErrConnecting = errors.New("upstream: connecting")

// SetConnection is for a caller that keeps one connection to each member, as a gRPC client
// does. It tells the group how that connection is. An unknown ID is ignored.
//
//   - Nil means that it is ready, as a new member's is taken to be.
//   - [ErrConnecting] changes no state. The member keeps its keys, and the work of its
//     priority and zone, so whoever gets a lease on it must wait for the connection.
//     Work with no key goes to a peer that would do equally well, if there is one.
//   - Any other error says why there can be none. The member is [Down] until it is
//     ready, and gets no work even as a last resort.
//
// Report an error once a connection has taken longer than work should wait.
func (g *Group[T]) SetConnection(id string, err error) {
	g.updating.Lock() // so that the monitor has every listed member
	defer g.updating.Unlock()
	switch n := g.roster.Find(id); {
	case n == nil || g.router.Closed():
	case errors.Is(err, ErrConnecting):
		g.monitor.Connecting(n)
	default:
		g.monitor.Connected(n, err)
	}
}

// ReportAlive says that a member has shown by other means, such as a ping, that it does not
// hang. The attempts that it has been sent so far are then only slow, and their wait still
// counts as latency. An unknown ID is ignored.
func (g *Group[T]) ReportAlive(id string) {
	if n := g.roster.Find(id); n != nil {
		g.monitor.Alive(n)
	}
}

// ReportRole sets a member's [Stats.Role] and [Stats.Lag], which are only shown. An error that is
// not nil becomes its [Stats.LastError]. An unknown ID is ignored.
func (g *Group[T]) ReportRole(id, role string, lag time.Duration, err error) {
	if n := g.roster.Find(id); n != nil {
		n.Role.Store(&member.Role{Name: role, Lag: lag})
		n.SetLastError(err)
	}
}

// Report passes on the member's own count of its requests in flight, from all callers and
// with this one. Call it when the count arrives; the lease may have ended. Only
// [ShortestQueue] uses it. A negative count is ignored, and one far above the others is
// believed only as the member repeats it.
func (l Lease[T]) Report(inFlight int) {
	if l.slot != nil {
		l.slot.group.router.Hear(l.listing.Node, inFlight)
	}
}

// Report is [Lease.Report] for a count from a check or a poll. An unknown ID is ignored.
func (g *Group[T]) Report(id string, inFlight int) {
	if n := g.roster.Find(id); n != nil {
		g.router.Hear(n, inFlight)
	}
}

// ReportWaiting is [Lease.Report] for a count of only the requests in the member's queue.
// The member's leases are added to it.
func (l Lease[T]) ReportWaiting(waiting int) {
	if l.slot != nil {
		l.slot.group.router.HearOthers(l.listing.Node, waiting)
	}
}

// ReportWaiting is [Lease.ReportWaiting] for a count from a check or a poll.
func (g *Group[T]) ReportWaiting(id string, waiting int) {
	if n := g.roster.Find(id); n != nil {
		g.router.HearOthers(n, waiting)
	}
}

// ReportUtilization is [Lease.Report] for the part of its capacity that the member uses, where
// 1 is all of it. [ShortestQueue] then divides each member's weight by its utilization, within
// a factor of four of the mean. A group goes by counts or by utilization, whichever came last,
// so report only one of them.
func (l Lease[T]) ReportUtilization(utilization float64) {
	if l.slot != nil {
		l.slot.group.router.HearUtilization(l.listing.Node, utilization)
	}
}

// ReportUtilization is [Lease.ReportUtilization] for a figure from a check or a poll.
func (g *Group[T]) ReportUtilization(id string, utilization float64) {
	if n := g.roster.Find(id); n != nil {
		g.router.HearUtilization(n, utilization)
	}
}
