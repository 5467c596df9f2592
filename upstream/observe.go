package upstream

import (
	"fmt"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
)

// This file turns what happens to an attempt into evidence about its member.

// healthKey returns the hash of the attempt's key, if the key's work all goes to one member.
// Only a picker can spread that work. Under every policy its retries, rescues and overflow
// go to the same members each time.
func (g *Group[T]) healthKey(n *Node[T], a *leaseState) (hash uint64, ok bool) {
	hash, ok = a.key.Hash()
	if home := g.keyHome(a); home != nil && home.answeredElsewhere(hash, n) {
		return hash, false
	}
	return hash, ok && (g.router.policy.usesKeys || a.origin != picked)
}

// keyHome returns nil unless the attempt has a key for a user's own picker.
func (g *Group[T]) keyHome(a *leaseState) *keyHome[T] {
	if hash, keyed := a.key.Hash(); keyed && g.router.keyHomes != nil && a.origin != pinned {
		return g.router.keyHomes.of(hash)
	}
	return nil
}

// beginWait starts the wait for an answer.
func (g *Group[T]) beginWait(n *Node[T], a *leaseState, now time.Duration) {
	attempt := load.Attempt{Probe: a.statusAtStart.State == health.Probing}
	if a.session != nil { // behind another proxy, one Client stands for all sessions
		if hash, keyed := a.session.Key.Hash(); keyed {
			attempt.KeyBit = 1 << (hash % 64)
		}
	} else if a.key != rota.NoKey {
		attempt.KeyBit = g.keyBit(n, a, now)
	}
	n.meter.Begin(&a.wait, attempt, &g.latency, now)
}

// keyBit returns 0 unless the key's work all goes to n.
func (g *Group[T]) keyBit(n *Node[T], a *leaseState, now time.Duration) uint64 {
	if g.keyHome(a) != nil {
		if since, count := n.meter.Unanswered(); count > 0 && now-since > g.silenceLimit(n) {
			g.router.askAgain(a.key, n)
		}
	}
	if hash, keyed := g.healthKey(n, a); keyed {
		return 1 << (hash % 64)
	}
	return 0
}

// ReportAlive says that a member has shown by other means, such as a ping, that it does not
// hang. The attempts that it has been sent so far are then only slow, and their wait still
// counts as latency. An unknown ID is ignored.
func (g *Group[T]) ReportAlive(id string) {
	if n := g.roster.find(id); n != nil {
		g.recordSignOfLife(n)
	}
}

func (g *Group[T]) recordSignOfLife(n *Node[T]) {
	n.meter.Answered()
	if n.status.Load().Silent {
		g.report(func(t *health.Tracker, now time.Duration) {
			if t.Answered(n.health, now); n.health.State() == health.Probing {
				g.keepThroughPause(n, now) // or only the session with the probe's permit would stay
			}
		})
	}
}

// recordAnswer ends the wait with a sign of life.
func (g *Group[T]) recordAnswer(n *Node[T], a *leaseState) {
	if n.meter.Answered(); n.status.Load().Silent {
		g.recordSignOfLife(n)
	}
	if g.router.keyHomes != nil && a.origin == picked {
		if home := g.keyHome(a); home != nil {
			home.answered(a.keyHash(), n)
		}
	}
	raisesPeak := g.router.policy.usesPeak
	if !a.waiting() {
		return
	}
	var now time.Duration // read only if the answer is timed
	if a.wait.Sampled || raisesPeak {
		now = g.clock.Now()
	}
	if g.shedder != nil && (now != 0 || g.shedder.Alert()) {
		g.shedder.Answered(a.wait.SentAt, now)
	}
	if a.wait.Sampled {
		n.meter.Sample(a.wait, now)
		g.hedger.sample(now - a.wait.SentAt)
		g.latency.Sample(a.wait.SentAt, now)
		if g.strain.exceeds(g.latency.Average()) {
			g.recordStrain()
		}
	}
	if raisesPeak {
		n.meter.RaisePeak(a.wait, now)
	}
}

// recordResponse is recordAnswer for an attempt whose outcome comes later.
func (g *Group[T]) recordResponse(n *Node[T], a *leaseState) {
	g.recordAnswer(n, a)
	n.meter.Responded()
	if n.room.Rested() {
		g.gate.Responded(&n.room, a.leasedAt, g.clock.Now())
	}
	if a.statusAtStart.State == health.Probing {
		g.report(func(t *health.Tracker, now time.Duration) { t.Responded(n.health, a.statusAtStart, now) })
	}
}

func (g *Group[T]) recordOutcome(n *Node[T], a *leaseState, o Outcome) {
	switch o {
	case Success:
		g.recordSuccess(n, a)
	case Canceled:
		g.recordCancel(n, a)
	case Unreachable:
		g.recordFailure(n, a, health.Unreachable)
	case Busy:
		g.recordFailure(n, a, health.Busy)
	default:
		g.recordFailure(n, a, health.Failed)
	}
}

func (g *Group[T]) recordSuccess(n *Node[T], a *leaseState) {
	if a.phase != answered {
		g.recordAnswer(n, a)
	}
	if state := a.statusAtStart.State; state == health.Probing || state == health.Ejected {
		g.report(func(t *health.Tracker, now time.Duration) { t.Succeeded(n.health, a.statusAtStart, now) })
	}
	if n.room.Rested() {
		g.gate.Succeeded(&n.room, a.leasedAt)
	}
	if a.past == nil {
		return
	}
	if hash, keyed := a.key.Hash(); keyed {
		g.withHealth(func(*health.Tracker, time.Duration) { g.health.keys.succeeded(hash) })
	}
}

// affectsPeak is false for an attempt from before the member's last change of
// state. A member that is back from ejection must not lose its probe to old news.
func (g *Group[T]) affectsPeak(n *Node[T], a *leaseState) bool {
	return g.router.policy.usesPeak && n.status.Load() == a.statusAtStart
}

func (g *Group[T]) recordCancel(n *Node[T], a *leaseState) {
	if a.waiting() && !a.raced() {
		n.abandoned.Add(1)
	}
	if !a.waiting() {
		return
	}
	now := g.clock.Now()
	// If the caller cancelled before a normal answer was due, this is no evidence of a hang.
	answerWasDue := now-a.wait.SentAt >= 2*g.usualLatency(n)
	// An attempt that its duplicate has beaten did have its chance.
	beaten := a.hasDuplicate()
	n.meter.Canceled(a.wait, answerWasDue || beaten)
	if beaten && a.wait.Sampled {
		g.hedger.sample(now - a.wait.SentAt)
	}
	if g.affectsPeak(n, a) {
		n.meter.RaisePeak(a.wait, now) // the answer would have taken longer still
	}
	if g.router.policy.usesReports && (beaten || now-a.wait.SentAt >= g.latency.Average()) {
		g.router.reports.AssumeBusy(&n.report)
	}
	if a.raced() {
		return // its work was done elsewhere
	}
	if a.waiter != nil {
		g.gate.Abandoned(a.waiter, now-a.wait.SentAt)
	}
	if g.shedder != nil {
		g.shedder.Abandoned(a.wait.SentAt)
	}
	if answerWasDue && g.latency.Average() > 0 && !g.cfg.Ejection.Disabled {
		g.report(func(t *health.Tracker, now time.Duration) { t.Abandoned(n.health, now) })
	} else if g.strain.exceeds(now - a.wait.SentAt) {
		g.recordStrain()
	}
}

func (g *Group[T]) recordCheck(n *Node[T], err error) {
	if n.setLastError(err); err == nil {
		n.passedCheck.Store(true)
	} else if g.cfg.Check.Required {
		g.checker.lastFailure.Store(new(fmt.Errorf("%w: no member passes its check; on %q: %w", rota.ErrNoNodes, redact.URL(n.id), err)))
	}
	g.report(func(t *health.Tracker, now time.Duration) {
		if t.Checked(n.health, err, now); n.health.FailsChecks() {
			g.stopKeeping(n)
		}
	})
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
	since, count := n.meter.Unanswered()
	g.report(func(t *health.Tracker, now time.Duration) { t.Silent(n.health, count, now-since, now) })
}
