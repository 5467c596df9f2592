package upstream

import (
	"time"

	"github.com/rota/rota/internal/health"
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
}

// Stats returns the figures of each member, sorted by ID.
func (g *Group[T]) Stats() []Stats {
	nodes := g.roster.list()
	stats := make([]Stats, 0, len(nodes))
	g.withHealth(func(*health.Tracker, time.Duration) {
		for _, n := range nodes {
			member, status := n.listing.Load(), n.status.Load()
			if status.State == health.Removed {
				continue // an update is adding or removing it at this moment
			}
			notPicks := n.notPicks.Load() // first, so that a race cannot make Picks negative
			stats = append(stats, Stats{
				ID: n.id, Weight: member.Weight, Priority: member.Priority,
				State: State(status.State), Reason: status.Reason,
				InFlight: n.InFlight(), Latency: n.Latency(),
				Picks: n.meter.Entered() - notPicks, Failures: n.failures.Load(), Busy: n.busy.Load(),
				Ejections: n.health.Ejections(),
			})
		}
	})
	return stats
}
