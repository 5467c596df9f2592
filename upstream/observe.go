package upstream

import (
	"time"

	"github.com/rota/rota/internal/health"
)

// This file turns what happens to an attempt into evidence about its member.

// beginWait starts the wait for an answer.
func (g *Group[T]) beginWait(n *Node[T], a *attempt, now time.Duration) {
	state := a.statusAtStart.State
	a.wait = n.meter.Begin(now, state == health.Probing, state != health.Healthy, &g.latency)
}

// recordAnswer ends the wait with a sign of life.
func (g *Group[T]) recordAnswer(n *Node[T], a *attempt) {
	n.meter.Answered()
	// An untracked answer can raise the peak only if the coarse clock has moved.
	raisesPeak := g.router.policy.usesPeak && (!a.wait.Untracked || g.clock.Coarse() > a.wait.SentAt)
	if a.waiting() && (a.wait.Sampled || raisesPeak) {
		now := g.clock.Now()
		if a.wait.Sampled {
			n.meter.Sample(a.wait, now)
			g.latency.Sample(a.wait.SentAt, now)
		}
		if raisesPeak {
			n.meter.RaisePeak(a.wait, now)
		}
	}
	if n.status.Load().Silent {
		g.report(func(t *health.Tracker, now time.Duration) { t.Answered(n.health, now) })
	}
}

func (g *Group[T]) recordOutcome(n *Node[T], a *attempt, o Outcome) {
	switch o {
	case Success:
		if !a.answered {
			g.recordAnswer(n, a)
		}
		if state := a.statusAtStart.State; state == health.Probing || state == health.Ejected {
			g.report(func(t *health.Tracker, now time.Duration) { t.Succeeded(n.health, a.statusAtStart, now) })
		}
	case Canceled:
		g.recordCancel(n, a)
	default:
		g.recordFailure(n, a, o)
	}
}

// affectsPeak is false for an attempt from before the member's last change of
// state. A member that is back from ejection must not lose its probe to old news.
func (g *Group[T]) affectsPeak(n *Node[T], a *attempt) bool {
	return g.router.policy.usesPeak && n.status.Load() == a.statusAtStart
}

func (g *Group[T]) recordCancel(n *Node[T], a *attempt) {
	if !a.waiting() {
		return
	}
	now := g.clock.Now()
	n.meter.Canceled(a.wait, now-a.wait.SentAt >= 2*g.usualLatency(n))
	if g.affectsPeak(n, a) {
		n.meter.RaisePeak(a.wait, now) // the answer would have taken longer still
	}
}

func (g *Group[T]) recordFailure(n *Node[T], a *attempt, o Outcome) {
	n.failures.Add(1)
	if a.waiting() {
		n.meter.Failed(a.wait)
	}
	if g.affectsPeak(n, a) {
		now := g.clock.Now()
		if a.waiting() {
			n.meter.RaisePeak(a.wait, now)
		}
		n.meter.Penalize(g.latency.Average(), now)
	}
	if !g.cfg.Ejection.Disabled {
		failure := health.Failure{StatusAtStart: a.statusAtStart, Unreachable: o == Unreachable}
		g.report(func(t *health.Tracker, now time.Duration) { t.Failed(n.health, failure, now) })
	}
}

func (g *Group[T]) usualLatency(n *Node[T]) time.Duration {
	return max(n.Latency(), g.latency.Average())
}

// silenceLimit is how far its peers may get ahead of a member before it counts as
// hung. Few answers of a healthy member take four times its average.
func (g *Group[T]) silenceLimit(n *Node[T]) time.Duration {
	return max(g.cfg.Ejection.Silence, 4*g.usualLatency(n))
}

// ejectIfSilent is called when a member with unanswered attempts is about to be used.
func (g *Group[T]) ejectIfSilent(n *Node[T]) {
	if g.cfg.Ejection.Disabled || n.meter.Overtaken(&g.latency) < g.silenceLimit(n) {
		return
	}
	since, _ := n.meter.Unanswered()
	g.report(func(t *health.Tracker, now time.Duration) { t.Silent(n.health, now-since, now) })
}

// tryBackupTier moves a request to the backups, once in a while, if its first
// choice is quiet and so is the whole group. Idle backups answer nothing, so a hung
// primary would otherwise have no peer to be compared with.
func (g *Group[T]) tryBackupTier(v *view[T], r *request[T], now time.Duration) error {
	n := r.first
	if !n.meter.Quiet() {
		return nil
	}
	var mayEject bool
	g.withHealth(func(t *health.Tracker, _ time.Duration) { mayEject = t.HasRoom() })
	since, _ := n.meter.Unanswered()
	backups := v.backupsOf(r.tier)
	if mayEject && backups != nil && g.router.backupTryDue(max(since, g.latency.LastAnswerAt()), g.silenceLimit(n), now) {
		return backups.pick(r)
	}
	return nil
}
