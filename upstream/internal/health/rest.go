package health

import "time"

// This file is for a group with a limit on each member's load. There, a member that
// fails at once is the only one with room. It would fail every waiting request before
// its peers had finished enough work for a comparison.

const (
	// Each rest in a run of failures is restGrowth times as long as the one before.
	firstRest, longestRest = 10 * time.Millisecond, time.Second
	restGrowth             = 4
	// A peer is trusted when it has had this many successes since its last failure.
	// A client with enough bad requests to cause a run leaves no peer trusted.
	trustedAfter = 16
)

// rests are the pauses that a member has had in its present run of failures.
type rests struct {
	last, until time.Duration
}

// Rest follows Failed. It returns how long m should get no work, or 0.
func (t *Tracker) Rest(m *Member, now time.Duration) time.Duration {
	e := &m.evidence
	failing := m.state == Healthy && m.inRun() && e.runLength >= leastRun && t.cfg.Failures == 0
	if !failing || now < max(e.rests.until, m.noRestUntil, m.neededUntil) || !t.fullPeersAreTrusted(&e.run.stretch) {
		return 0
	}
	length := min(max(firstRest, restGrowth*e.rests.last), longestRest)
	e.rests = rests{length, now + length}
	return length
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

// forgetRests is for a run that a success has ended. Its rests only wasted capacity.
func (m *Member) forgetRests() {
	if until := m.evidence.rests.until; until != 0 {
		m.evidence.rests, m.noRestUntil = rests{}, until+firstNoRepeat
	}
}
