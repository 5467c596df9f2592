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
	since, until    time.Duration // the start of the first, and the end of the last
	last            time.Duration
	lostAtFirst     uint64
	lossesAtLast    counts
	responses       int           // of new work, less those that then failed
	respondingSince time.Duration // when responses last rose from 0
}

// isNew reports whether an attempt began after the first rest did. The success of older
// work does not show that the member works now.
func (r *rests) isNew(leasedAt time.Duration) bool { return r.last != 0 && leasedAt > r.since }

// streamsWork reports whether the new streams that are open show that the member works.
// If it is streams that fail, the open ones may be about to fail too, until they have lasted a while.
func (r *rests) streamsWork(f Failure, now time.Duration) bool {
	return r.responses > 0 && (!f.Responded || now-r.respondingSince >= longestRest)
}

// Rest follows Failed. It returns how long m should get no work, or 0. lost is how many
// requests have so far got no lease for lack of room.
func (t *Tracker) Rest(m *Member, f Failure, lost uint64, now time.Duration) time.Duration {
	e, r := &m.evidence, &m.evidence.rests
	if f.Responded && r.isNew(f.LeasedAt) {
		r.responses--
	}
	// Rests do harm if the member works, or if the requests that wait are lost anyway.
	if r.last != 0 && (r.streamsWork(f, now) || lost != r.lostAtFirst) {
		m.stopRests()
	}
	failing := m.inRun() && e.runLength >= leastRun
	if r.last != 0 {
		failing = m.losses != r.lossesAtLast // a key's repeats are not among them
	}
	allowed := m.state == Healthy && t.cfg.Failures == 0 && now >= max(r.until, m.noRestUntil, m.neededUntil)
	if !failing || !allowed || !t.fullPeersAreTrusted(&e.run.stretch) {
		return 0
	}
	if r.last == 0 {
		r.since, r.lostAtFirst = now, lost
	}
	r.last = min(max(firstRest, restGrowth*r.last), longestRest)
	r.until, r.lossesAtLast = now+r.last, m.losses
	return r.last
}

// RespondedAfterRest records that an attempt on a member that has rested began to answer.
func (t *Tracker) RespondedAfterRest(m *Member, leasedAt, now time.Duration) {
	if r := &m.evidence.rests; r.isNew(leasedAt) {
		if r.responses++; r.responses == 1 {
			r.respondingSince = now
		}
	}
}

// SucceededAfterRest records a success of a member that has rested. It reports whether
// the rests are over. Later attempts then need no call.
func (t *Tracker) SucceededAfterRest(m *Member, leasedAt time.Duration) (over bool) {
	if m.evidence.rests.isNew(leasedAt) {
		m.stopRests()
	}
	return m.evidence.rests.last == 0
}

func (m *Member) stopRests() {
	m.noRestUntil = m.evidence.rests.until + firstNoRepeat
	m.evidence.rests = rests{}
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
