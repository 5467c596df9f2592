package health

import "time"

// A Kind is a way in which an attempt can fail.
type Kind int

// The kinds of failure.
const (
	Failed      Kind = iota // the member may have received the work
	Unreachable             // nothing was sent
	Busy                    // the member declined for lack of room
)

// A Failure is an attempt that did not get its work done.
type Failure struct {
	Kind          Kind
	StatusAtStart *Status
	UsualLatency  time.Duration // of an answer
	LeasedAt      time.Duration // 0 if it is not known
	Responded     bool          // it had begun to answer

	Keyed bool // its key chose the member
	Key   uint64
}

// Failed records a failure, and ejects the member if that was one too many. It
// reports whether the member's next attempt should go to the backups instead.
func (t *Tracker) Failed(m *Member, f Failure, now time.Duration) (tryBackups bool) {
	isProbe := f.StatusAtStart.State == Probing
	if t.cfg.Disabled || f.StatusAtStart.serial != m.serial && !m.onProbation(f.StatusAtStart, now) {
		return false
	}
	// A key cannot make a member unreachable.
	repeat := f.Keyed && f.Kind != Unreachable && t.keys.repeats(f.Key, m, now)
	switch {
	case isProbe:
		if !repeat || t.cfg.hasFixedLimit() {
			t.failProbe(m, f, now)
		}
		return false
	case m.state == Healthy:
		t.judge(m, f, repeat, now)
	}
	if f.Kind != Unreachable { // that work fails over, and is not lost
		t.rotationFailed(now)
	}
	return m.state == Healthy && !repeat && m.needsBackups() && t.backups.allow(now)
}

// judge applies each fixed limit that is set, and the comparison in place of each
// that is not.
func (t *Tracker) judge(m *Member, f Failure, repeat bool, now time.Duration) {
	if !repeat {
		t.addEvidence(m, f, now)
	}
	if f.Kind != Busy {
		t.judgeFixed(m, f, now)
	}
	if m.state == Healthy && !repeat && (t.cfg.Failures == 0 || f.Kind == Busy) {
		t.judgeRun(m, f, now)
	}
	if m.state == Healthy && !repeat && t.cfg.FailureRate == 0 && f.Kind != Busy {
		t.judgeRate(m, f, now)
	}
}

// forgetEvidence is for a member that starts again.
func (m *Member) forgetEvidence() {
	m.fixed, m.evidence, m.abandons = fixedCounts{}, evidence{}, abandonWindow{}
}
