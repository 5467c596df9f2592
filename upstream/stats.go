package upstream

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/route"
)

// Stats describe one member. The counts run from when it was added.
type Stats struct {
	ID               string
	Weight, Priority int
	State            State
	Reason           string // why it entered that state, and why it was ejected before; for people

	InFlight int           // open leases
	Latency  time.Duration // a moving average of its time to answer

	Picks     uint64 // attempts: leases that were given out
	Failures  uint64 // leases that ended in Failure or Unreachable
	Ejections uint64
	Busy      uint64 // leases that ended in Busy

	// Abandoned counts the leases that ended in Canceled while the member owed an answer, and no
	// hedge or rescue raced them. When all members hang, nobody is blamed and only this rises.
	Abandoned uint64

	// Limit is the most leases that it may have now, and LimitReason says why, for people.
	// With no limit the reason is "".
	Limit       int
	LimitReason string

	Name, Zone string // as in [Member]
	NotReady   bool   // likewise; its State is then Draining

	// Idle says why a healthy member is passed over, or is "". It is "full" at its limit. It is
	// "backup" or "other-zone" if it gets only the work that others cannot take.
	Idle string

	// Role and Lag are from [Group.ReportRole]. In a SQL cluster, Role is "primary", "replica",
	// "second-primary" or "unknown". Lag is how far it is behind the primary, or negative if that is unknown.
	Role string
	Lag  time.Duration

	// LastCheck is "passed" or "failed", for its latest active check, or "" if it has had none.
	// State does not show that while the member drains.
	LastCheck string

	// LastError is why an attempt or a check last failed, as one line of at most 300 bytes.
	// It has no URL's password or query, and stays after the member has recovered. See [Lease.SetError].
	LastError   string
	LastErrorAt time.Time // zero if there has been none
}

// Stats returns the figures of each member, sorted by ID.
func (g *Group[T]) Stats() []Stats {
	nodes := g.roster.List()
	stats, standingBy := make([]Stats, 0, len(nodes)), g.router.StandingBy()
	g.monitor.Inspect(func() {
		for _, n := range nodes {
			if n.State() != health.Removed { // or else an update is adding or removing it at this moment
				s := statsOf(n, standingBy[n])
				s.LastCheck = g.lastCheck(n)
				stats = append(stats, s)
			}
		}
	})
	return stats
}

func (g *core) lastCheck(n *member.Node) string {
	switch {
	case g.settings().checks.Probe == nil:
		return ""
	case n.FailedLastCheck.Load():
		return "failed"
	case n.PassedCheck.Load():
		return "passed"
	default:
		return ""
	}
}

func statsOf(n *member.Node, standby route.Standby) Stats {
	listing, status, counts := n.Listing(), n.Status(), &n.Counts
	notPicks := counts.NotPicks.Load() // first, so that a race cannot make Picks negative
	s := Stats{
		ID: n.ID, Weight: listing.Weight, Priority: listing.Priority, Name: listing.Name, Zone: listing.Zone, NotReady: listing.NotReady,
		State: State(status.State), Reason: redact.Text(n.Reason(status)), InFlight: n.Meter.InFlight(), Latency: n.Meter.Latency(),
		Picks: n.Meter.Entered() - notPicks, Failures: counts.Failures.Load(), Busy: counts.Busy.Load(),
		Abandoned: counts.Abandoned.Load(), Ejections: counts.Ejections.Load(),
	}
	if role := n.Role.Load(); role != nil {
		s.Role, s.Lag = role.Name, role.Lag
	}
	s.Limit, s.LimitReason = n.Room.Limit()
	s.LastError, s.LastErrorAt = n.LastError()
	switch { // these are labels of metrics too, so they must not change
	case s.State != Healthy:
	case n.Room.Full():
		s.Idle = "full"
	case standby == route.Backup:
		s.Idle = "backup"
	case standby == route.OtherZone:
		s.Idle = "other-zone"
	}
	return s
}

// Totals describe a whole group. The counts run from when it was made.
type Totals struct {
	Retries, Rescues, Hedges uint64 // extra attempts that were made
	BudgetRefusals           uint64 // those that a budget did not allow
	Queued                   int    // callers that wait for a member with room
	Shed                     uint64 // requests that got ErrShed
	Shedding                 bool   // Config.Shed is limiting the group now
}

// Totals returns the group's figures.
func (g *Group[T]) Totals() Totals {
	t := Totals{Queued: g.gate.Waiting()}
	t.Retries, t.Rescues, t.Hedges, t.BudgetRefusals = g.budgets.Totals()
	t.Shed, t.Shedding = g.shedder.Stats()
	return t
}

// Ready reports whether some member is healthy or probing. With active checks, that
// member must also have passed one.
func (g *Group[T]) Ready() bool {
	return !g.router.Closed() && slices.ContainsFunc(g.roster.List(), func(n *member.Node) bool {
		return n.State().Fit() && (g.settings().checks.Probe == nil || n.PassedCheck.Load())
	})
}
