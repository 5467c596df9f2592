package monitor

import (
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/shed"
)

// This file takes the news of attempts that have not failed.

// Sent starts an attempt's wait for an answer.
func (m *Monitor) Sent(n *member.Node, a *attempt.State, now time.Duration) {
	sent := load.Attempt{Probe: a.StatusAtStart.State == health.Probing}
	if a.Key != rota.NoKey || a.Session != nil {
		sent.KeyBit = m.keyBit(n, a, now)
	}
	n.Meter.Begin(&a.Wait, sent, m.Latency, now)
	m.watch(n)
	if a.Ticket = (shed.Ticket{}); m.Shedder.Alert() {
		a.Ticket = m.Shedder.Sent(n.Meter, now)
	}
}

// SentAgain is Sent for a lease that is open already. The watch for hangs must hear of it as of a
// new lease, or an attempt that it has found to hang would wait again with no rescue.
func (m *Monitor) SentAgain(n *member.Node, a *attempt.State) {
	m.Sent(n, a, m.Clock.Now())
	n.Counts.Renewed.Add(1)
}

// keyBit returns 0 unless the key's work all goes to n.
func (m *Monitor) keyBit(n *member.Node, a *attempt.State, now time.Duration) uint64 {
	if m.Router.Policy().Foreign {
		if since, count := n.Meter.Unanswered(); count > 0 && now-since > m.SilenceLimit(n) {
			m.Router.AskAgain(n, a)
		}
	}
	hash, tied := m.Router.TiedKey(n, a)
	if a.Session != nil { // behind another proxy, one Client stands for all sessions
		hash, tied = a.Session.Key.Hash()
	}
	if !tied {
		return 0
	}
	return 1 << (hash % 64)
}

// Alive records a sign of life that is not an answer.
func (m *Monitor) Alive(n *member.Node) {
	n.Meter.SetAliveAt(m.Clock.Now())
	m.alive(n)
}

func (m *Monitor) alive(n *member.Node) {
	n.Meter.Answered()
	if n.SetHang(nil); !n.Status().Silent {
		return
	}
	m.reportOn(n, func(r *record, now time.Duration) {
		if m.tracker.Answered(r.health, now); r.health.State() == health.Probing {
			m.keepThroughPause(n, now) // or only the session with the probe's permit would stay
		}
	})
}

// answered ends the wait with a sign of life.
func (m *Monitor) answered(n *member.Node, a *attempt.State) {
	m.alive(n)
	policy := m.Router.Policy()
	if policy.Foreign {
		m.Router.KeyAnswered(n, a)
	}
	if !a.Waiting() {
		return
	}
	var now time.Duration // read only if the answer is timed
	shedderTimes := m.Shedder.Enabled() && (a.Wait.Sampled || m.Shedder.Alert())
	if a.Wait.Sampled || policy.UsesPeak || shedderTimes {
		now = m.Clock.Now()
	}
	if shedderTimes {
		m.Shedder.Answered(n.Meter, now-a.Wait.SentAt, now)
	}
	if a.Wait.Sampled {
		n.Meter.Sample(a.Wait, now)
		m.Budgets.Sample(now - a.Wait.SentAt)
		m.Latency.Sample(a.Wait.SentAt, now)
		if m.overload.exceeds(m.Latency.Average()) {
			m.Overloaded()
		}
	}
	if policy.UsesPeak {
		n.Meter.RaisePeak(a.Wait, now)
	}
}

// Responded records an answer whose outcome comes later.
func (m *Monitor) Responded(n *member.Node, a *attempt.State) {
	m.answered(n, a)
	a.Class.Answered(n.Meter)
	n.Meter.Responded()
	if n.Room.Rested() {
		m.Gate.Responded(&n.Room, a.LeasedAt, m.Clock.Now())
	}
	if atStart := a.StatusAtStart; atStart.State == health.Probing {
		m.reportOn(n, func(r *record, now time.Duration) { m.tracker.Responded(r.health, atStart, now) })
	}
}

// Succeeded records a success.
func (m *Monitor) Succeeded(n *member.Node, a *attempt.State) {
	a.Class.Answered(n.Meter)
	if policy := m.Router.Policy(); a.Routine(n.Status()) && // and no other part is waiting to hear of it:
		!n.Room.Rested() && !policy.Foreign && !policy.UsesPeak && !m.Shedder.Alert() {
		n.Meter.Answered()
		return
	}
	if a.Phase != attempt.Answered {
		m.answered(n, a)
	}
	if atStart := a.StatusAtStart; atStart.State == health.Probing || atStart.State == health.Ejected {
		m.reportOn(n, func(r *record, now time.Duration) { m.tracker.Succeeded(r.health, atStart, now) })
	}
	if n.Room.Rested() {
		m.Gate.Succeeded(&n.Room, a.LeasedAt)
	}
	if hash, keyed := a.Key.Hash(); keyed && a.Past != nil {
		m.locked(func(time.Duration) { m.keys.succeeded(hash) })
	}
}

// Canceled records an attempt that its caller gave up.
func (m *Monitor) Canceled(n *member.Node, a *attempt.State) {
	if !a.Waiting() {
		return
	}
	now := m.Clock.Now()
	waited := now - a.Wait.SentAt
	// If the caller cancelled before a normal answer was due, this is no evidence of a hang.
	answerWasDue := waited >= 2*m.Latency.Usual(n.Meter)
	// An attempt that its duplicate has beaten did have its chance.
	beaten := a.HasDuplicate()
	n.Meter.Canceled(a.Wait, answerWasDue || beaten)
	if beaten && a.Wait.Sampled {
		m.Budgets.Sample(waited)
	}
	if m.affectsPeak(n, a) {
		n.Meter.RaisePeak(a.Wait, now) // the answer would have taken longer still
	}
	if beaten || waited >= m.Latency.Average() {
		m.Router.AssumeBusy(n)
	}
	if m.duplicateUnanswered(a, now); a.Raced() {
		return // its work was done elsewhere
	}
	n.Counts.Abandoned.Add(1)
	if a.Waiter != nil {
		m.Gate.Abandoned(a.Waiter, waited)
	}
	if m.Shedder.Enabled() {
		m.Shedder.Lost(n.Meter, waited, now)
	}
	if answerWasDue && m.Latency.Average() > 0 && !m.config().Health.Disabled {
		m.reportOn(n, func(r *record, now time.Duration) { m.tracker.Abandoned(r.health, now) })
	} else if m.overload.exceeds(waited) {
		m.Overloaded()
	}
}

// affectsPeak is false for an attempt from before the member's last change of
// state. A member that is back from ejection must not lose its probe to old news.
func (m *Monitor) affectsPeak(n *member.Node, a *attempt.State) bool {
	return m.Router.Policy().UsesPeak && n.Status() == a.StatusAtStart
}

// duplicateUnanswered learns from work that two members have left waiting. It takes that long
// anywhere, so the next of its kind is no sign of a hang.
func (m *Monitor) duplicateUnanswered(a *attempt.State, now time.Duration) {
	if a.Origin == attempt.Duplicated {
		m.Latency.Lasted(now-a.Wait.SentAt, now)
	}
}
