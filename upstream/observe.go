package upstream

// This file turns what happens to an attempt into evidence about its member.

// sent starts the wait for an answer.
func (g *Group[T]) sent(n *Node[T], a *attempt) {
	m := n.meter
	// Timing the answer takes a second reading of the clock, so a busy member is sampled.
	a.timed = a.sent-m.timedAt.get() >= sampleInterval
	// Watching the wait is a real cost only to a member that answers in microseconds,
	// so between its samples it is spared that too. One that stalls is soon watched again.
	latency := m.latency.get()
	if a.brisk = !a.timed && latency > 0 && latency < leastCost && a.spell.state == Healthy; !a.brisk {
		m.silence.sent(a.sent, a.spell.state == Probing, &g.pulse)
		m.peak.sent(a.sent)
	}
}

// withdraw undoes sent.
func (m *meter) withdraw(a *attempt) {
	if !a.brisk {
		m.giveUp(a.sent)
		m.silence.withdraw(a.sent)
	}
}

// answered ends the wait with a sign of life.
func (g *Group[T]) answered(n *Node[T], a *attempt) {
	m := n.meter
	m.silence.reset()
	if a.waiting() && (a.timed || g.peaked && (!a.brisk || g.pulse.now.get() > a.sent)) {
		now := g.now()
		if a.timed {
			m.timedAt.set(now)
			m.latency.average(now - a.sent)
			g.pulse.answer(a.sent, now)
		}
		if g.peaked {
			m.peak.observe(float64(now-a.sent), now)
		}
	}
	if spell := n.status.Load(); spell.silent {
		g.change(func() {
			if n.status.Load() == spell {
				n.repeats = max(n.repeats-1, 0)
				g.readmit(n, "it answered after all", g.now())
			}
		})
	}
}

// judge weighs an attempt's outcome.
func (g *Group[T]) judge(n *Node[T], a *attempt, o Outcome) {
	if o != Success {
		g.judgeLoss(n, a, o)
		return
	}
	if !a.answered {
		g.answered(n, a)
	}
	if n.streak.Load() != 0 {
		n.streak.Store(0)
	}
	if a.spell.state == Probing || a.spell.state == Ejected {
		g.acquit(n, a.spell, g.now())
	}
}

func (g *Group[T]) judgeLoss(n *Node[T], a *attempt, o Outcome) {
	m, now := n.meter, g.now()
	// A member that is back from ejection must not lose its probe to old news.
	costs := g.peaked && n.status.Load() == a.spell
	if a.waiting() {
		m.giveUp(a.sent)
		if costs {
			m.peak.observe(float64(now-a.sent), now) // the answer would have taken longer still
		}
	}
	if o == Canceled {
		m.canceled.Add(1)
		if a.waiting() && now-a.sent < 2*g.usualLatency(n) {
			m.silence.witness.CompareAndSwap(int64(a.sent), 0) // it had no fair chance to see one
		}
		return // it is no answer, so the silence goes on
	}
	m.failed.Add(1)
	if a.waiting() && !a.brisk {
		m.silence.withdraw(a.sent) // it counts as a failure instead
	}
	if costs {
		m.peak.fail(g.pulse.latency.get(), now)
	}
	g.blame(n, a.spell, o, now)
}

// endProbe lets a Probing member take another attempt, if this one held its place.
func (g *Group[T]) endProbe(n *Node[T], a *attempt) {
	if a.probe {
		n.probeOut.Store(false)
		g.serveQueue()
	}
}
