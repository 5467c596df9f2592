package monitor

import (
	"time"

	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// SilenceLimit is how far its peers may get ahead of n before it counts as hung.
func (m *Monitor) SilenceLimit(n *member.Node) time.Duration {
	return m.Latency.SilenceLimit(n.Meter, m.cfg.Silence)
}

// EjectIfSilent is called when a member with unanswered attempts is about to be used.
func (m *Monitor) EjectIfSilent(n *member.Node) {
	if m.cfg.Health.Disabled || n.Meter.Overtaken(m.Latency) < m.SilenceLimit(n) {
		return
	}
	since, count := n.Meter.Unanswered()
	switch {
	case n.State() != health.Draining:
		m.reportOn(n, func(r *record, now time.Duration) { m.tracker.Silent(r.health, count, now-since, now) })
	case m.Clock.Now()-since >= sessionWait:
		m.endSessions(n)
		n.Sessions.Hangs.Store(true)
		n.AnnounceChange()
	}
}

// TestIfStarved is for a policy that follows load. That stops choosing a member that hangs
// before it has left enough attempts unanswered to be judged. So while one of its attempts
// is overdue and its peers answer, it is given the next request.
func (m *Monitor) TestIfStarved(n *member.Node, a *attempt.State) {
	if !m.Router.Policy().FollowsLoad || m.cfg.Health.Disabled || !a.Waiting() || !n.State().Fit() {
		return
	}
	switch {
	case n.Meter.Tested():
		m.EjectIfSilent(n)
	case m.Latency.NewestAnswered()-max(a.Wait.SentAt, n.Meter.AnsweredAt()) >= m.SilenceLimit(n)/2:
		m.Router.Test(n)
	}
}
