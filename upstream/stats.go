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
	Reason           string // why it entered that state, for people

	InFlight int           // open leases
	Latency  time.Duration // a moving average of its time to answer

	Picks     uint64 // leases taken
	Failures  uint64 // leases that ended in Failure or Unreachable
	Ejections uint64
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
			stats = append(stats, Stats{
				ID: n.id, Weight: member.Weight, Priority: member.Priority,
				State: State(status.State), Reason: status.Reason,
				InFlight: n.InFlight(), Latency: n.Latency(),
				Picks: n.meter.Entered(), Failures: n.failures.Load(), Ejections: n.health.Ejections(),
			})
		}
	})
	return stats
}
