package health

import "time"

// This file is for a group with a limit on each member's load. There, a member that
// fails at once is the only one with room. It would fail every waiting request before
// its peers had finished enough work for a comparison.

const (
	// Each rest is restGrowth times as long as the one before.
	firstRest, longestRest = 10 * time.Millisecond, time.Second
	restGrowth             = 4
	// A peer is trusted when it has had this many successes since its last failure.
	// A client with enough bad requests to cause a run leaves no peer trusted.
	trustedAfter = 16
)

// rests are the pauses that a member has had since it began to fail. They are zero
// before the first.
type rests struct {
	last, until time.Duration
	atFirst     counts
	lostAtFirst uint64
	oldWork     int // open at the first rest; its success says nothing about new work
}

// Rest follows Failed. It returns how long m should get no work, or 0. lostInQueue is
// how many requests have so far left the group's queue without a lease.
func (t *Tracker) Rest(m *Member, lostInQueue uint64, now time.Duration) time.Duration {
	e, r := &m.evidence, &m.evidence.rests
	// Rests do harm if the member works, or if the requests that wait are lost anyway.
	if r.last != 0 && (m.counts().minus(r.atFirst).withStreams().successes > float64(r.oldWork) || lostInQueue != r.lostAtFirst) {
		*r, m.noRestUntil = rests{}, r.until+firstNoRepeat
	}
	failing := m.state == Healthy && t.cfg.Failures == 0 && (r.last != 0 || m.inRun() && e.runLength >= leastRun)
	if !failing || now < max(r.until, m.noRestUntil, m.neededUntil) || !t.fullPeersAreTrusted(&e.run.stretch) {
		return 0
	}
	if r.last == 0 {
		r.atFirst, r.lostAtFirst, r.oldWork = m.counts(), lostInQueue, m.load.InFlight()-1
	}
	r.last = min(max(firstRest, restGrowth*r.last), longestRest)
	r.until = now + r.last
	return r.last
}

// fullPeersAreTrusted is false if no peer is full.
func (t *Tracker) fullPeersAreTrusted(s *stretch) (trusted bool) {
	for _, p := range s.peers {
		if p.state == Healthy && t.full(p.Member) {
			if trusted = p.load.Successes() >= p.trustedAt; !trusted {
				break
			}
		}
	}
	return trusted
}
