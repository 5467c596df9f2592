package upstream

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/health"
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

	// LastError is why an attempt or a check last failed, as one line of at most 300 bytes.
	// It has no URL's password or query, and stays after the member has recovered. See [Lease.SetError].
	LastError   string
	LastErrorAt time.Time // zero if there has been none
}

// Stats returns the figures of each member, sorted by ID.
func (g *Group[T]) Stats() []Stats {
	nodes := g.roster.list()
	stats, standingBy := make([]Stats, 0, len(nodes)), g.router.standingBy()
	g.withHealth(func(*health.Tracker, time.Duration) {
		for _, n := range nodes {
			member, status := n.listing.Load(), n.status.Load()
			if status.State == health.Removed {
				continue // an update is adding or removing it at this moment
			}
			notPicks := n.notPicks.Load() // first, so that a race cannot make Picks negative
			limit, why := n.room.Limit()
			lastError, lastErrorAt := n.lastError()
			stats = append(stats, Stats{
				ID: n.id, Weight: member.Weight, Priority: member.Priority,
				State: State(status.State), Reason: redact.Text(n.reason(status)),
				InFlight: n.InFlight(), Latency: n.Latency(),
				Picks: n.meter.Entered() - notPicks, Failures: n.failures.Load(), Busy: n.busy.Load(),
				Abandoned: n.abandoned.Load(), Ejections: n.health.Ejections(), Limit: limit, LimitReason: why,
				Name: member.Name, Zone: member.Zone, NotReady: member.NotReady, Idle: n.idle(standingBy), LastError: lastError, LastErrorAt: lastErrorAt,
			})
		}
	})
	return stats
}

// Totals describe a whole group. The counts run from when it was made.
type Totals struct {
	Retries, Rescues, Hedges uint64 // extra attempts that were made
	BudgetRefusals           uint64 // those that a budget did not allow
	Queued                   int    // callers that wait for a member with room
	Shed                     uint64 // requests that got ErrShed
	Shedding                 bool   // Config.Shed is limiting the group now
}

type totals struct{ retries, rescues, hedges, budgetRefusals atomic.Uint64 }

// Totals returns the group's figures.
func (g *Group[T]) Totals() Totals {
	t := &g.totals
	totals := Totals{
		Retries: t.retries.Load(), Rescues: t.rescues.Load(), Hedges: t.hedges.Load(),
		BudgetRefusals: t.budgetRefusals.Load(), Queued: g.gate.Waiting(),
	}
	if g.shedder != nil {
		totals.Shed, totals.Shedding = g.shedder.Stats()
	}
	return totals
}

// Ready reports whether some member is healthy or probing. With active checks, that
// member must also have passed one.
func (g *Group[T]) Ready() bool {
	return !g.router.closed() && slices.ContainsFunc(g.roster.list(), func(n *Node[T]) bool {
		return n.state().fit() && (g.cfg.Check.Probe == nil || n.passedCheck.Load())
	})
}
