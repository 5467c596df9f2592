// Package health decides which members of a group are fit to serve.
//
// A [Tracker] is a state machine. Its methods take evidence and the time, and
// [Tracker.Transitions] returns the changes of state that followed. It starts no
// goroutine, reads no clock and takes no lock: the caller must make one call at a
// time. Times are durations since any fixed start.
package health

import (
	"slices"
	"time"
)

// A State says whether a member gets work.
type State int

// The states, which package upstream documents and numbers alike.
const (
	Removed State = iota
	Healthy
	Probing
	Ejected
	Down
	Draining
)

// Fit reports whether a member in this state is in rotation.
func (s State) Fit() bool { return s == Healthy || s == Probing }

// Leaving reports whether a member in this state gets no work, even as a last resort.
func (s State) Leaving() bool { return s == Draining || s == Removed }

// Config holds a tracker's settings, with the defaults filled in.
type Config struct {
	Disabled    bool          // never eject
	Failures    int           // a fixed limit; 0 compares with the peers instead
	FailureRate float64       // likewise
	Base, Max   time.Duration // the first and the longest ejection
	Fall, Rise  int           // check results in a row to go down and up
	Required    bool          // a member is down until its first check passes

	Random func() float64 // from 0 up to, but excluding, 1
}

// Load is what a tracker reads about a member. Answers are counted outside the
// tracker, so that they need not take the caller's lock.
type Load interface {
	Answers() int64 // successes, and answers that have begun and not broken off
	InFlight() int
}

// A Member is a tracker's record of one member.
type Member struct {
	load    Load
	state   State
	pending bool   // as in its status
	serial  uint64 // how many transitions it has made

	removed, draining bool
	checks            checks
	unconnected       string // why there can be no connection to it, or ""
	shownUnconnected  string // the same, as in its status

	losses   counts // its successes are in load
	evidence evidence
	fixed    fixedCounts
	abandons abandonWindow

	ejection     ejection // zero when it has none
	lastEjection ejection
	ejections    uint64
	backoff      backoff
	trial        trial

	probing, probedEarly bool
	probation            probation
}

// State returns the state of its latest transition.
func (m *Member) State() State { return m.state }

// Ejections returns how often the member has been ejected.
func (m *Member) Ejections() uint64 { return m.ejections }

// A Status is a member's state between two transitions.
type Status struct {
	State   State
	Reason  string
	Silent  bool // it is ejected for not answering
	Pending bool // it is down only until its first check has a result

	Unconnected bool // it is down because there can be no connection to it

	// serial tells this status from the member's others. Evidence names the status
	// in which its attempt began, so that old news is not held against a new one.
	serial uint64
}

// A Transition is a change of a member's state.
type Transition struct {
	Member *Member
	From   State
	To     Status
}

// A Tracker holds the health of a group's members.
type Tracker struct {
	cfg         Config
	somePeers   SomePeers
	members     []*Member
	ejected     []*Member // those with an ejection, whatever their state
	transitions []Transition

	runs             recentRuns
	sample           []*Member // reused by samplePeers
	seenWorking      *Member   // the last that a comparison found working
	rotationFailures uint64
	overloadSigns    overloadSigns
	nextOutageProbe  time.Duration // limits probeUnreachable to once a second
}

// SomePeers returns a sample of the members that m may be compared with, or nil if those are all of
// the tracker's. The sample has the wanted member if that is one of them. wanted may be nil.
type SomePeers func(m, wanted *Member) []*Member

// New returns a tracker with no members.
func New(cfg Config, somePeers SomePeers) Tracker { return Tracker{cfg: cfg, somePeers: somePeers} }

// Configure replaces the settings, and ends the ejections that they do not allow.
func (t *Tracker) Configure(cfg Config, now time.Duration) {
	t.cfg = cfg
	if cfg.Disabled {
		for _, m := range slices.Clone(t.ejected) {
			t.endEjection(m, now)
		}
		for _, m := range t.members {
			m.probing = false
			t.updateState(m, "ejection is off")
		}
	}
	t.applyCap(now)
}

// Transitions returns the transitions since its last call, in order.
func (t *Tracker) Transitions() []Transition {
	transitions := t.transitions
	t.transitions = nil
	return transitions
}

// Add starts to track a member.
func (t *Tracker) Add(load Load, draining bool) *Member {
	m := &Member{load: load, draining: draining, checks: t.unchecked()}
	t.members = append(t.members, m)
	if draining {
		t.updateState(m, "set to drain")
	} else {
		t.updateState(m, "added")
	}
	return m
}

// Restart drops what is held against a draining member, which has probably been
// restarted. It goes on draining until Resume.
func (t *Tracker) Restart(m *Member, now time.Duration) {
	m.checks = t.unchecked()
	m.forgetEvidence()
	t.readmit(m, "it is ready again", now)
}

// Resume ends a member's draining.
func (t *Tracker) Resume(m *Member) {
	m.draining = false
	t.updateState(m, "no longer draining")
}

// Retire drains some members and removes others. Call it at the end of every
// change to the list, because the cap on ejections depends on the list's length.
func (t *Tracker) Retire(drain, remove []*Member, now time.Duration) {
	for _, m := range drain {
		m.draining = true
		t.updateState(m, "set to drain")
	}
	for _, m := range remove {
		m.removed = true
		t.updateState(m, "no longer listed")
		// Its comparisons point to peers, which would keep all earlier members in memory.
		m.ejection, m.trial = ejection{}, trial{}
		m.forgetEvidence()
	}
	isRemoved := func(m *Member) bool { return m.removed }
	t.members = slices.DeleteFunc(t.members, isRemoved)
	t.ejected = slices.DeleteFunc(t.ejected, isRemoved)
	t.applyCap(now)
}

// updateState makes the transition, if any, that follows from what is known of m.
// The reason is for a state that has none of its own.
func (t *Tracker) updateState(m *Member, reason string) {
	next, unconnected := Status{State: Healthy, Reason: reason}, ""
	switch {
	case m.removed:
		next.State = Removed
	case m.draining:
		next.State = Draining
	case m.unconnected != "":
		next, unconnected = Status{State: Down, Reason: m.unconnected, Unconnected: true}, m.unconnected
	case m.checks.downReason != "":
		next = Status{State: Down, Reason: m.checks.downReason, Pending: m.checks.pending}
	case m.ejection.cause != notEjected:
		next = Status{State: Ejected, Reason: m.ejection.reason, Silent: m.ejection.cause == silent}
	case m.probing:
		next.State = Probing
	}
	if next.State == m.state && next.Pending == m.pending && unconnected == m.shownUnconnected {
		return
	}
	// No later state may hide why the member was ejected.
	if next.State != Ejected && (m.ejection.cause != notEjected || m.probing || m.state == Probing || m.state == Ejected) {
		next.Reason += earlier(m.lastEjection.firstReason)
	}
	m.serial++
	next.serial = m.serial
	t.transitions = append(t.transitions, Transition{m, m.state, next})
	m.state, m.pending, m.shownUnconnected = next.State, next.Pending, unconnected
}

func (m *Member) inRotation() bool { return m.state.Fit() }
