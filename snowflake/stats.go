package snowflake

import (
	"sync/atomic"
	"time"
)

// Stats describe a [Generator] since it was made.
type Stats struct {
	Datacenter, Worker int

	Issued    uint64        // IDs handed out
	Waits     uint64        // times a caller slept, for a spent tick or a rollback
	Rollbacks uint64        // times the clock was found to have gone back
	TimeLeft  time.Duration // until the layout's time field runs out

	StoreErrors uint64        // failures to renew the grant
	GrantLeft   time.Duration // until the grant runs out; TimeLeft if there is no store
}

// counters are written once per tick or wait, never once per ID.
type counters struct {
	pastTicks   atomic.Uint64 // IDs issued in ticks before the latest
	reported    atomic.Uint64 // the highest Issued so far
	waits       atomic.Uint64
	rollbacks   atomic.Uint64
	storeErrors atomic.Uint64
	recoversAt  atomic.Uint64 // the tick that ends the current rollback, or 0
}

// Stats returns the generator's statistics. Keeping them costs Next nothing.
func (g *Generator) Stats() Stats {
	l, grant := g.cfg.Layout, g.grant.Load()
	now, ceiling := l.Epoch.Add(g.clock.now()), grant.ceiling
	if grant.next != nil {
		ceiling = max(ceiling, grant.next.ceiling)
	}
	return Stats{
		Datacenter: g.cfg.Datacenter,
		Worker:     grant.worker,
		Issued:     g.issued(),
		Waits:      g.counters.waits.Load(),
		Rollbacks:  g.counters.rollbacks.Load(),
		TimeLeft:   max(l.timeOf(l.lastTick()+1).Sub(now), 0),

		StoreErrors: g.counters.storeErrors.Load(),
		GrantLeft:   max(l.timeOf(ceiling+1).Sub(now), 0),
	}
}

// issued never falls, although a tick that has just ended is for a moment in
// neither pastTicks nor last.
func (g *Generator) issued() uint64 {
	count := g.counters.pastTicks.Load()
	count += g.issuedIn(g.last.Load())
	for {
		reported := g.counters.reported.Load()
		if count <= reported || g.counters.reported.CompareAndSwap(reported, count) {
			return max(count, reported)
		}
	}
}

// issuedIn counts the IDs of one tick, given the last of them.
func (g *Generator) issuedIn(last uint64) uint64 {
	if last == 0 || last == closed {
		return 0
	}
	return last&mask(g.cfg.Layout.SequenceBits) + 1 - g.firstSequence(last)
}
