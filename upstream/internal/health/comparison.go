package health

import (
	"math"
	"slices"
	"time"
)

// counts are a member's totals since it was added.
type counts struct {
	successes int64 // it falls when an answer that had begun breaks off
	failures  int64 // with the unreachable attempts, and without a key's repeats
	busy      int64
	abandoned int64 // the caller gave up after an answer was due
}

func (m *Member) counts() counts {
	c := m.losses
	c.successes = m.load.Answers()
	return c
}

func (c counts) minus(earlier counts) counts {
	return counts{
		max(c.successes-earlier.successes, 0),
		c.failures - earlier.failures, c.busy - earlier.busy, c.abandoned - earlier.abandoned,
	}
}

// tally counts every kind of loss as a failure.
func (c counts) tally() tally {
	return tally{float64(c.failures + c.busy + c.abandoned), float64(c.successes)}
}

// A tally is the results of some attempts.
type tally struct{ failures, successes float64 }

func (t tally) plus(o tally) tally { return tally{t.failures + o.failures, t.successes + o.successes} }
func (t tally) attempts() float64  { return t.failures + t.successes }
func (t tally) rate() float64      { return t.failures / max(t.attempts(), 1) }

// gTest says how surely a fails more often than b. It is the G statistic of their
// two-by-two table, or 0 if a does not fail more often. Chance alone gives a result
// above g less than once in e^(g/2) tests.
func gTest(a, b tally) float64 {
	if b.attempts() == 0 || a.rate() <= b.rate() {
		return 0
	}
	return 2 * (a.logLikelihood() + b.logLikelihood() - a.plus(b).logLikelihood())
}

func (t tally) logLikelihood() (sum float64) {
	for _, n := range [...]float64{t.failures, t.successes} {
		if n > 0 {
			sum += n * math.Log(n/t.attempts())
		}
	}
	return sum
}

// A comparison is a period over which a member and its peers are compared. It keeps
// their counts from its start, so it fits any rate of traffic and needs no timer.
type comparison struct {
	own   counts
	peers []peer
}

type peer struct {
	*Member
	atStart counts
}

func (p peer) tally() tally { return p.counts().minus(p.atStart).tally() }

// restart begins the comparison again, with a new sample of peers.
func (t *Tracker) restart(s *comparison, m *Member) {
	s.own, s.peers = m.counts(), s.peers[:0]
	for _, p := range t.samplePeers(m) {
		s.peers = append(s.peers, peer{p, p.counts()})
	}
}

// sum adds up the peers that are in rotation and that keep accepts.
func (s *comparison) sum(keep func(*Member, tally) bool) (sum tally) {
	for _, p := range s.peers {
		if t := p.tally(); p.inRotation() && keep(p.Member, t) {
			sum = sum.plus(t)
		}
	}
	return sum
}

func anyPeer(*Member, tally) bool { return true }

// peerSample keeps the cost of a failure the same in a group of any size. More
// peers would add little, because the member's own few attempts limit the test.
const peerSample = 16

// samplePeers returns m's peers, or in a large group a random few. The result is
// valid until the next call.
func (t *Tracker) samplePeers(m *Member) []*Member {
	t.sample = t.sample[:0]
	add := func(p *Member) {
		if p != m && !slices.Contains(t.sample, p) {
			t.sample = append(t.sample, p)
		}
	}
	few := t.somePeers(m, t.seenWorking)
	if few == nil && len(t.members) <= peerSample+1 {
		few = t.members
	}
	if few != nil {
		for _, p := range few {
			add(p)
		}
		return t.sample
	}
	if t.seenWorking != nil {
		add(t.seenWorking) // when few members work, a random sample would miss them
	}
	for draws := 0; draws < 4*peerSample && len(t.sample) < peerSample; draws++ {
		if p := t.members[int(t.cfg.Random()*float64(len(t.members)))]; p.inRotation() {
			add(p)
		}
	}
	return t.sample
}

// recentRuns is about how many runs of failures have begun in the last minute.
type recentRuns struct {
	count float64
	at    time.Duration
}

func (r *recentRuns) add(now time.Duration) {
	r.count, r.at = r.count*math.Exp((r.at-now).Minutes())+1, now
}

// leastG is reached by chance in one test of about 30,000.
const leastG = 16

// significant reports whether own fails more often than peers, beyond chance.
// Every run of failures is another test that chance could pass, so the threshold
// rises with their number (the Bonferroni correction). A quiet group then acts on
// a few failures, and a group with a bad client makes no more mistakes a minute.
func (t *Tracker) significant(own, peers tally) bool {
	return gTest(own, peers) > leastG+2*math.Log(max(t.runs.count, 1))
}
