package upstream

import (
	"time"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/health"
)

// This file decides what a failure means for its member.

func (g *Group[T]) recordFailure(n *Node[T], a *leaseState, kind health.Kind) {
	if kind == health.Busy {
		n.busy.Add(1)
	} else {
		n.failures.Add(1)
	}
	now := g.clock.Now()
	switch {
	case a.waiting():
		n.meter.Failed(a.wait)
		if a.waiter != nil && a.waiter.Expired(now) { // a timeout, reported as a failure
			g.gate.Abandoned(a.waiter, now-a.wait.SentAt)
		}
	case a.phase != answered:
	case g.breakCounts(n, a, now):
		n.meter.BrokeOff()
	default:
		return
	}
	n.setUnreachable(kind == health.Unreachable)
	if policy := g.router.policy; policy.followsLoad && !policy.usesPeak {
		n.refusals.Add(now-a.leasedAt, g.latency.Average(), now)
	}
	if g.router.policy.usesReports {
		g.router.reports.AssumeBusy(&n.report)
	}
	if g.affectsPeak(n, a) {
		if a.waiting() {
			n.meter.RaisePeak(a.wait, now)
		}
		n.meter.Penalize(g.latency.Average(), now)
	}
	if !g.cfg.Ejection.Disabled {
		g.blame(n, a, kind)
	}
}

// breakCounts reports whether the failure of an answer that had begun is held against the
// member. Old streams break together at a restart, which says nothing about new work. They
// count only if the breaks go on until they reach streams that began since, as when all stall.
func (g *Group[T]) breakCounts(n *Node[T], a *leaseState, now time.Duration) bool {
	age := now - a.leasedAt
	if age < g.cfg.Ejection.Base {
		return true
	}
	if now-n.lastOldBreak.Get() > age/2 {
		n.firstOldBreak.Set(now)
	}
	n.lastOldBreak.Set(now)
	return a.leasedAt > n.firstOldBreak.Get()
}

// blame passes a failure to the parts that act on it.
func (g *Group[T]) blame(n *Node[T], a *leaseState, kind health.Kind) {
	if home := g.keyHome(a); home != nil {
		home.failed(a.keyHash(), n)
		g.router.askAgain(a.key, n)
	}
	f := health.Failure{Kind: kind, StatusAtStart: a.statusAtStart, UsualLatency: g.usualLatency(n), Crowded: g.gate.Crowded()}
	key, keyed := g.healthKey(n, a)
	g.report(func(t *health.Tracker, now time.Duration) {
		if !n.health.Counts(a.statusAtStart, now) {
			return
		}
		// A key cannot make a member unreachable.
		f.Repeat = keyed && kind != health.Unreachable && g.health.keys.repeats(key, n.health, now)
		if n.health.State() == health.Draining {
			g.keptSessionFailed(n, key, f.Repeat)
		}
		if t.Failed(n.health, f, now); n.health.State() != health.Healthy {
			return
		}
		if !f.Repeat {
			g.sampleIfDoubtful(n, now)
		}
		if g.cfg.Ejection.Failures == 0 { // a fixed limit needs no time for a comparison
			g.gate.Failed(&n.room, admission.Failure{LeasedAt: a.leasedAt, Responded: a.phase == answered, Repeat: f.Repeat}, now)
		}
	})
}
