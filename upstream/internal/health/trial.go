package health

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// A trial watches the peers of a flaky member while it is ejected. If they begin
// to fail under its share of the load, the ejection was a mistake.
type trial struct {
	comparison
	peersRate float64 // before the ejection
	// limit is the peers' failure rate at which half of the expected gain is lost.
	// The margin is needed because a retry cures a flaky member's failure more
	// often than it cures overload.
	limit float64

	noRepeatUntil time.Duration
	noRepeat      backoff
}

// firstNoRepeat makes a mistake, which costs some tens of failures, rare enough
// to be lost among the failures that overload causes anyway.
const firstNoRepeat = time.Minute

func (t *Tracker) startTrial(m *Member, own, peers tally) {
	t.restart(&m.trial.comparison, m)
	m.trial.peersRate = peers.rate()
	m.trial.limit = (peers.rate() + peers.plus(own).rate()) / 2
}

// reviewTrial undoes m's ejection if its peers now fail clearly more than the limit.
func (t *Tracker) reviewTrial(m *Member, now time.Duration) {
	trial := &m.trial
	peers := trial.sum(anyPeer)
	excess := peers.failures - trial.limit*peers.attempts()
	noise := 3 * math.Sqrt(peers.attempts()*trial.peersRate*(1-trial.peersRate)) // three standard deviations
	switch {
	case excess <= 0:
		t.restart(&trial.comparison, m) // so that a calm period does not hide a later spike
	case excess >= leastRun+noise:
		t.undoEjection(m, fmt.Sprintf("its peers failed %.0f of %.0f without it", peers.failures, peers.attempts()), now)
	}
}

func (t *Tracker) undoEjection(m *Member, reason string, now time.Duration) {
	trial := &m.trial
	trial.noRepeatUntil = now + trial.noRepeat.next(firstNoRepeat, max(firstNoRepeat, t.cfg.Max), now)
	trial.noRepeat.returnedAt = trial.noRepeatUntil
	t.endEjection(m, now)
	m.probing = false
	t.updateState(m, reason)
}

const (
	// OverloadInterval is the least time between two calls of Overloaded.
	OverloadInterval = 20 * time.Millisecond
	// Overload is lasting when it has been seen this often within overloadPeriod, which
	// takes at least 200 ms. Shorter bursts are normal in a busy group.
	lastingOverload = 10
	overloadPeriod  = 2 * time.Second
)

type overloadSigns struct {
	count int
	since time.Duration
}

// Overloaded records a sign of overload that is not a failure: every member was full,
// or answers have become much slower than before the ejections.
func (t *Tracker) Overloaded(now time.Duration) {
	if now-t.overloadSigns.since >= overloadPeriod {
		t.overloadSigns = overloadSigns{since: now}
	}
	if t.overloadSigns.count++; t.overloadSigns.count >= lastingOverload {
		for _, m := range slices.Clone(t.ejected) {
			if m.state == Ejected && m.ejection.cause == flaky {
				t.undoEjection(m, "its peers are overloaded without it", now)
			}
		}
	}
	t.rotationFailed(now)
}

// AnyEjected reports whether some member has an ejection.
func (t *Tracker) AnyEjected() bool { return len(t.ejected) > 0 }
