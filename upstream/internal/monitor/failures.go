package monitor

import (
	"time"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// This file decides what a failure means for its member.

// Failed records an attempt that did not get its work done.
func (m *Monitor) Failed(n *member.Node, a *attempt.State, kind health.Kind) {
	if kind == health.Busy {
		n.Counts.Busy.Add(1)
	} else {
		n.Counts.Failures.Add(1)
	}
	now := m.Clock.Now()
	switch {
	case a.Waiting():
		n.Meter.Failed(a.Wait)
		m.duplicateUnanswered(a, now)
		if kind == health.Failed && m.Shedder.Enabled() { // it may be a timeout
			m.Shedder.Lost(n.Meter, now-a.Wait.SentAt, now)
		}
		if a.Waiter != nil && a.Waiter.Expired(now) { // a timeout, reported as a failure
			m.Gate.Abandoned(a.Waiter, now-a.Wait.SentAt)
		}
	case a.Phase != attempt.Answered:
	case m.breakCounts(n, a.LeasedAt, now):
		n.Meter.BrokeOff()
	default:
		return
	}
	n.SetUnreachable(kind == health.Unreachable, now-a.LeasedAt, now)
	if policy := m.Router.Policy(); policy.FollowsLoad && !policy.UsesPeak {
		n.Refusals.Add(now-a.LeasedAt, m.Latency.Average(), now)
	}
	m.Router.AssumeBusy(n)
	if m.affectsPeak(n, a) {
		if a.Waiting() {
			n.Meter.RaisePeak(a.Wait, now)
		}
		n.Meter.Penalize(m.Latency.Average(), now)
	}
	if !m.config().Health.Disabled {
		m.blame(n, a, kind)
	}
}

// breakCounts reports whether the failure of an answer that had begun is held against the member.
func (m *Monitor) breakCounts(n *member.Node, leasedAt, now time.Duration) bool {
	if now-leasedAt < m.config().Health.Base {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.byNode[n]
	return r != nil && r.breaks.counts(leasedAt, now)
}

// oldBreaks are when a member's old streams have broken. They break together at a restart, which
// says nothing about new work. They count only if the breaks go on until they reach streams that
// began since, as when all stall.
type oldBreaks struct{ first, last time.Duration }

func (b *oldBreaks) counts(leasedAt, now time.Duration) bool {
	if now-b.last > (now-leasedAt)/2 {
		b.first = now
	}
	b.last = now
	return leasedAt > b.first
}

// blame passes a failure to the parts that act on it.
func (m *Monitor) blame(n *member.Node, a *attempt.State, kind health.Kind) {
	m.Router.KeyFailed(n, a)
	f := health.Failure{Kind: kind, StatusAtStart: a.StatusAtStart, UsualLatency: m.Latency.Usual(n.Meter), Crowded: m.Gate.Crowded()}
	key, tied := m.Router.TiedKey(n, a)
	m.reportOn(n, func(r *record, now time.Duration) {
		if !r.health.Counts(a.StatusAtStart, now) {
			return
		}
		// A key cannot make a member unreachable.
		f.Repeat = tied && kind != health.Unreachable && m.keys.repeats(key, r.health, now)
		if a.Class != nil && kind != health.Unreachable && a.Class.Failed(n.Meter, now) {
			f.Repeat = true
		}
		if r.health.State() == health.Draining {
			m.keptSessionFailed(r, key, f.Repeat)
		}
		if m.tracker.Failed(r.health, f, now); r.health.State() != health.Healthy {
			return
		}
		if !f.Repeat {
			m.sampleIfDue(r, now)
		}
		if m.config().Health.Failures == 0 { // a fixed limit needs no time for a comparison
			m.Gate.Failed(&n.Room, admission.Failure{LeasedAt: a.LeasedAt, Responded: a.Phase == attempt.Answered, Repeat: f.Repeat}, now)
		}
	})
}
