package upstream

import "time"

// This file turns what happens to a lease into evidence about its member.

// sent starts the wait for an answer.
func (g *Group[T]) sent(n *Node[T], now time.Duration, probe bool) {
	n.meter.silence.sent(now, probe, &g.pulse)
	if g.peaked {
		n.meter.peak.sent(now)
	}
}

// withdraw undoes sent.
func (m *meter) withdraw(sent time.Duration) {
	m.silence.withdraw(sent)
	m.peak.withdraw(sent)
}

// answered ends the wait with a sign of life.
func (g *Group[T]) answered(n *Node[T], lease flags, now time.Duration) {
	m := n.meter
	m.silence.reset()
	if lease.waiting() {
		m.latency.average(now - lease.sent)
		g.pulse.answer(lease.sent, now)
		if g.peaked {
			m.peak.observe(float64(now-lease.sent), now)
		}
	}
	if g.peaked {
		m.peak.waitingSince.set(0)
	}
	if spell := n.status.Load(); spell.silent {
		g.change(func() {
			if n.status.Load() == spell {
				g.readmit(n, "it answered after all", now)
			}
		})
	}
}

// judge weighs the outcome of a lease that began in the given spell.
func (g *Group[T]) judge(n *Node[T], spell *status, lease flags, o Outcome) {
	m, now := n.meter, g.now()
	if o != Success && g.peaked {
		m.peak.withdraw(lease.sent)
	}
	// A member that is back from ejection must not lose its probe to old news.
	costs := g.peaked && n.status.Load() == spell
	if o != Success && costs && lease.waiting() {
		m.peak.observe(float64(now-lease.sent), now) // the answer would have taken longer still
	}
	switch o {
	case Success:
		if !lease.has(hasAnswer) {
			g.answered(n, lease, now)
		}
		if n.streak.Load() != 0 {
			n.streak.Store(0)
		}
		if spell.state == Probing || spell.state == Ejected {
			g.acquit(n, spell, now)
		}
	case Canceled:
		m.canceled.Add(1) // no answer, so the silence goes on
	default:
		m.failed.Add(1)
		if lease.waiting() {
			m.silence.withdraw(lease.sent) // it is counted as a failure instead
		}
		if costs {
			m.peak.fail(g.pulse.latency.get(), now)
		}
		g.blame(n, spell, o, now)
	}
}

// endProbe lets a Probing member take another attempt, if this one held its place.
func (g *Group[T]) endProbe(n *Node[T], lease flags) {
	if lease.has(isProbe) {
		n.probeOut.Store(false)
		g.serveQueue()
	}
}
