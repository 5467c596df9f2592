package health

import (
	"fmt"
	"time"
)

// This file has the default rules, which judge a member by comparison with its peers.

const (
	// Shorter runs are common on a healthy member, whatever its peers do.
	leastRun = 5
	// A member that does useful work is ejected on no fewer failures than this, and
	// at no lower rate. Below that rate, its capacity is worth more than its failures cost.
	leastFailures = 10
	leastRate     = 0.1
	// A peer is clean if it fails at most this fraction as often as the member.
	cleanFraction = 0.1
	// Above this rate a member mostly fails. It is well clear of one half, so that
	// a client who sends half of the traffic does not reach it by chance.
	mostly = 2.0 / 3

	// A comparison with no verdict starts again, so that old results do not hide a
	// change: soon if no peer works, and otherwise when it has enough attempts to
	// have shown any large difference.
	staleWithoutPeers = 16
	staleAttempts     = 64
)

// A failurePeriod is a comparison that began with one of the member's failures.
type failurePeriod struct {
	comparison
	open            bool
	openedAt        time.Duration
	inFlightAtStart int
}

func (t *Tracker) open(s *failurePeriod, m *Member, now time.Duration) {
	t.restart(&s.comparison, m)
	s.open, s.openedAt, s.inFlightAtStart = true, now, m.load.InFlight()
}

// mayBeFull reports whether lack of room could explain the failures so far. A full
// member refuses at once and succeeds slowly, so for a moment it looks broken.
// That is ruled out when half of the work that it held has ended, or when four
// usual answers could have come.
func (s *failurePeriod) mayBeFull(m *Member, f Failure, now time.Duration) bool {
	// Both loads include the attempt that is being reported.
	return 2*(m.load.InFlight()-1) > s.inFlightAtStart-1 && now-s.openedAt < 4*f.UsualLatency
}

// evidence is the case against one member.
type evidence struct {
	run         failurePeriod // since its last success
	runLength   int
	unreachable int // how many of the run's last attempts
	window      failurePeriod
}

// inRun reports whether m has had no success since its last failure.
func (m *Member) inRun() bool {
	return m.evidence.run.open && m.evidence.run.own.successes >= m.load.Answers()
}

// addEvidence counts a failure of a healthy member.
func (t *Tracker) addEvidence(m *Member, f Failure, now time.Duration) {
	e := &m.evidence
	if !m.inRun() {
		t.open(&e.run, m, now)
		e.runLength, e.unreachable = 0, 0
		t.runs.add(now)
	}
	if !e.window.open || m.windowTally().rate() < leastRate {
		t.open(&e.window, m, now)
	}
	e.runLength++
	if e.unreachable++; f.Kind != Unreachable {
		e.unreachable = 0
	}
	if f.Kind == Busy {
		m.losses.busy++
	} else {
		m.losses.failures++
	}
}

// windowTally leaves out Busy: a member that is only sometimes busy is working
// at its capacity, and ejecting it would overload the others.
func (m *Member) windowTally() tally {
	c := m.counts().minus(m.evidence.window.own)
	return tally{float64(c.failures), float64(c.successes)}
}

// judgeRun ejects a member that fails everything while some peers work. It needs
// no cap, because such a member carries no load.
func (t *Tracker) judgeRun(m *Member, f Failure, now time.Duration) {
	e := &m.evidence
	if e.runLength < leastRun || e.run.mayBeFull(m, f, now) {
		return
	}
	if e.unreachable >= leastRun { // no request can cause that, so no comparison is needed
		t.eject(m, unreachable, fmt.Sprintf("unreachable %d times in a row", e.unreachable), now)
		return
	}
	c := m.counts().minus(e.run.own)
	own := tally{failures: float64(c.failures + c.busy)}
	working := e.run.sum(func(p *Member, results tally) bool {
		works := results.successes > 0 && (!p.inRun() || p.evidence.runLength < leastRun)
		if works {
			t.seenWorking = p
		}
		return works
	})
	why, verb := broken, "failed"
	if c.failures == 0 {
		why, verb = busy, "was busy for"
	}
	switch {
	case t.significant(own, working):
		t.eject(m, why, compared(verb, own, working, e.run.sum(anyPeer)), now)
	case working.attempts() == 0 && own.failures >= staleWithoutPeers,
		min(own.failures, working.attempts()) >= staleAttempts:
		t.restart(&e.run.comparison, m)
	}
}

// judgeRate ejects a member that fails part of its work while its peers are clean.
// That removes capacity, so the ejection is on trial.
func (t *Tracker) judgeRate(m *Member, f Failure, now time.Duration) {
	window, own := &m.evidence.window, m.windowTally()
	// While requests wait, its capacity is needed. It also gets the whole of a bad client's
	// burst, because each failure makes room for the next request.
	if own.failures < leastFailures || f.Crowded || window.mayBeFull(m, f, now) {
		return
	}
	all := window.sum(anyPeer)
	clean := window.sum(func(_ *Member, results tally) bool { return results.rate() <= cleanFraction*own.rate() })
	// Some peers may be faulty too, so half of the peers' work is enough. Backups
	// get less than that, and are enough if the member mostly fails.
	enoughClean := 2*clean.attempts() >= all.attempts() || own.rate() > mostly
	switch {
	case enoughClean && t.significant(own, clean) && now >= m.trial.noRepeatUntil:
		t.startTrial(m, own, all)
		t.eject(m, flaky, compared("failed", own, clean, all), now)
	case own.failures >= staleAttempts:
		window.open = false
	}
}

// compared puts a comparison into words. chosen is the part of all the peers that
// the member was compared with.
func compared(verb string, own, chosen, all tally) string {
	peers := "its peers"
	if chosen != all {
		peers = "its working peers"
	}
	return fmt.Sprintf("%s %.0f of %.0f while %s failed %.0f of %.0f", verb, own.failures, own.attempts(), peers, chosen.failures, chosen.attempts())
}
