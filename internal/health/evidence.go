package health

import (
	"fmt"
	"time"
)

// A Failure is an attempt that did not get its work done.
type Failure struct {
	StatusAtStart *Status
	Unreachable   bool
}

// Failed records a failure, and ejects the member if that was one too many.
func (t *Tracker) Failed(m *Member, f Failure, now time.Duration) {
	if t.cfg.Disabled || f.StatusAtStart.serial != m.serial || !m.inRotation() {
		return
	}
	why := failing
	if f.Unreachable {
		why = unreachable
	}
	m.fixed.add(m.load.Successes(), now)
	if m.state == Probing {
		t.eject(m, why, "failed again on its return", now)
	} else if reason := m.fixed.exceeded(t.cfg); reason != "" {
		t.eject(m, why, reason, now)
	}
}

// Succeeded records the success of an attempt that began while the member was
// probing, or was ejected and tried as a last resort. Other successes need no call.
func (t *Tracker) Succeeded(m *Member, atStart *Status, now time.Duration) {
	if atStart.serial != m.serial {
		return
	}
	t.readmit(m, "tried as a last resort", now)
	m.probing = false
	t.updateState(m, "an attempt succeeded")
}

// Silent records that a member has not answered for a time in which its peers
// answered later attempts.
func (t *Tracker) Silent(m *Member, silence, now time.Duration) {
	if m.inRotation() {
		t.eject(m, silent, fmt.Sprintf("no answer for %v while others answered", silence.Round(time.Millisecond)), now)
	}
}

// Answered ends an ejection for silence. The ejection was a mistake, so it does
// not make the next one longer.
func (t *Tracker) Answered(m *Member, now time.Duration) {
	if m.state == Ejected && m.ejection.cause == silent {
		m.backoff.doublings = max(m.backoff.doublings-1, 0)
		t.readmit(m, "it answered after all", now)
	}
}

// forgetEvidence is for a member that starts again.
func (m *Member) forgetEvidence() { m.fixed = fixedCounts{} }
