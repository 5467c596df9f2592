package health

import "time"

// checks is what a member's active checks have found.
type checks struct {
	downReason string // "" while the member is up
	contrary   int    // results in a row that disagree with that
	pending    bool   // the first result decides alone
}

// unchecked returns the checks of a member that has had none.
func (t *Tracker) unchecked() checks {
	if t.cfg.Required {
		return checks{downReason: "its first check is pending", pending: true}
	}
	return checks{}
}

// Checked records the result of an active check.
func (t *Tracker) Checked(m *Member, err error, now time.Duration) {
	if m.removed {
		return
	}
	if down := m.checks.downReason != ""; down == (err != nil) && !m.checks.pending {
		m.checks.contrary = 0
		return
	}
	m.checks.contrary++
	switch {
	case err != nil && (m.checks.pending || m.checks.contrary >= t.cfg.Fall):
		m.checks = checks{downReason: "check failed: " + err.Error()}
	case err == nil && (m.checks.pending || m.checks.contrary >= t.cfg.Rise):
		// Only a rise ends an ejection early. Checks that pass all along say
		// nothing about why the real work fails.
		m.checks = checks{}
		m.forgetEvidence()
		t.readmit(m, "its checks pass", now)
	}
	t.updateState(m, "its checks pass")
}

// FailsChecks reports whether its checks have taken m down, which draining would hide.
func (m *Member) FailsChecks() bool { return m.checks.downReason != "" && !m.checks.pending }

// ForgetChecks treats m as if it had had no check.
func (t *Tracker) ForgetChecks(m *Member) {
	m.checks = t.unchecked()
	t.updateState(m, "its checks have changed")
}
