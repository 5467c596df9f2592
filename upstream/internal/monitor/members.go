package monitor

import (
	"time"

	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/roster"
)

// This file takes the news that does not come from attempts: updates, checks and connections.

// Open starts the members that are new or no longer draining. Without slowStart they take
// their whole share at once, because no other member could.
func (m *Monitor) Open(change roster.Change, slowStart bool) {
	m.locked(func(now time.Duration) {
		for _, n := range change.Replaced { // it serves a moment longer, but listeners must hear of it first
			m.byNode[n].replaced = true
			m.OnChange(n, n.State(), health.Removed, "replaced by a new instance")
		}
		for _, n := range change.Readied {
			n.PassedCheck.Store(false)
			n.FailedLastCheck.Store(false)
			m.tracker.Restart(m.byNode[n].health, now)
			m.Router.StartWarming(n, now)
		}
		for _, n := range change.Resumed {
			m.tracker.Resume(m.byNode[n].health)
		}
		for _, n := range change.Added {
			r := &record{node: n, health: m.tracker.Add(n.Meter, n.Listing().Drains())}
			m.byNode[n], m.byHealth[r.health] = r, r
			if slowStart {
				m.Router.StartWarming(n, now)
			}
		}
	})
	if !slowStart {
		for _, n := range change.Readied {
			n.WarmingSince.Set(0)
		}
	}
}

// Retire stops the members that are draining or have left.
func (m *Monitor) Retire(change roster.Change) {
	m.locked(func(now time.Duration) {
		m.tracker.Retire(m.healthOf(change.Drained), m.healthOf(change.Removed), now)
	})
	for _, n := range change.Unreadied {
		m.endSessions(n)
	}
}

// healthOf needs m.mu.
func (m *Monitor) healthOf(nodes []*member.Node) []*health.Member {
	members := make([]*health.Member, len(nodes))
	for i, n := range nodes {
		members[i] = m.byNode[n].health
	}
	return members
}

// Checked records the result of an active check.
func (m *Monitor) Checked(n *member.Node, err error) {
	n.SetLastError(err)
	m.reportOn(n, func(r *record, now time.Duration) {
		if !m.config().Checks {
			return // they were turned off while this one ran
		}
		if n.FailedLastCheck.Store(err != nil); err == nil && !n.PassedCheck.Swap(true) {
			m.Gate.MembersChanged() // if it is draining, its sessions may be waiting, and its state does not change
			m.Wake()
		}
		if m.tracker.Checked(r.health, err, now); r.health.FailsChecks() {
			m.endSessions(n)
		}
	})
}

// Connecting records that a connection to n is being made.
func (m *Monitor) Connecting(n *member.Node) {
	if m.Router.SetConnecting(n, true) {
		m.Wake()
	}
	m.Router.RefreshIfCheap()
}

// Connected records how that ended.
func (m *Monitor) Connected(n *member.Node, err error) {
	if m.Router.SetConnecting(n, false) {
		m.Wake()
	}
	n.SetLastError(err)
	m.reportOn(n, func(r *record, _ time.Duration) { m.tracker.Connected(r.health, err) })
	if err != nil {
		m.endSessions(n)
	}
}
