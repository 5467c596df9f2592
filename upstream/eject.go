package upstream

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// health is what a member's state follows from. Group.mu guards it.
type health struct {
	removed, draining bool

	downBecause string // "" while its checks pass
	contrary    int    // check results in a row that disagree with that

	ejection  ejection
	probing   bool
	window    failureWindow
	repeats   int           // how many times the next ejection is doubled
	backAt    time.Duration // when the last ejection ended
	ejections uint64
}

type ejection struct {
	cause  cause
	reason string
	until  time.Duration
}

type cause int

const (
	none cause = iota
	unreachable
	failing
	silent
)

// capped causes may eject only half of the members. They can be the work's
// fault, or overload, and the rest would then be worse off.
func (c cause) capped() bool { return c == failing || c == silent }

// forgiveness is how long a member must stay in to undo one doubling.
const forgiveness = time.Minute

// blame records a failed attempt, and ejects the member if that was one too many.
func (g *Group[T]) blame(n *Node[T], spell *status, o Outcome, now time.Duration) {
	if g.cfg.Ejection.Disabled || !spell.state.fit() {
		return
	}
	why := failing
	if o == Unreachable {
		why = unreachable
	}
	g.change(func() {
		if n.status.Load() != spell {
			return
		}
		streak := n.streak.Add(1)
		failures, attempts := n.window.fail(n.meter, now)
		switch limit := g.cfg.Ejection; {
		case spell.state == Probing:
			g.eject(n, why, "failed again on its return", now)
		case streak >= int64(limit.Failures):
			g.eject(n, why, fmt.Sprintf("%d failures in a row", streak), now)
		case exceeds(failures, attempts, limit.FailureRate):
			g.eject(n, why, fmt.Sprintf("%d of %d attempts failed", failures, attempts), now)
		}
	})
}

// A failureWindow counts attempts for 30 s from a failure. It takes successes
// from the meter, so they cost it nothing.
type failureWindow struct {
	until            time.Duration
	failures, before int64
}

func (w *failureWindow) fail(m *meter, now time.Duration) (failures, attempts int64) {
	judged := int64(m.finished.Load() - m.canceled.Load())
	if now >= w.until {
		*w = failureWindow{until: now + 30*time.Second, before: judged}
	}
	w.failures++
	return w.failures, max(judged+1-w.before, w.failures)
}

// exceeds reports whether failures are above the rate by two standard deviations,
// so that a member well under it is not ejected for an unlucky start.
func exceeds(failures, attempts int64, rate float64) bool {
	expected := float64(attempts) * rate
	return attempts >= 20 && float64(failures) > expected+2*math.Sqrt(expected*(1-rate))
}

// eject takes n out, if the cap allows. The caller holds g.mu.
func (g *Group[T]) eject(n *Node[T], why cause, reason string, now time.Duration) {
	if why.capped() {
		if g.ejectable.Load() <= 0 {
			return
		}
		g.ejectable.Add(-1)
	}
	if why == unreachable {
		reason = "unreachable: " + reason
	}
	n.repeats = max(n.repeats-int((now-n.backAt)/forgiveness), 0)
	longest := float64(g.cfg.Ejection.Max)
	length := math.Ldexp(float64(g.cfg.Ejection.Base), n.repeats)
	if length < longest {
		n.repeats++
	}
	// The jitter keeps a fleet of gateways from all probing at the same moment.
	length = min(length, longest, math.MaxInt64/4) * (1 - rand.Float64()/5)
	n.ejection = ejection{why, reason, now + time.Duration(length)}
	n.ejections++
	g.settle(n, reason)
}

// readmit ends n's ejection, if it has one, and sets it probing. The caller holds g.mu.
func (g *Group[T]) readmit(n *Node[T], reason string, now time.Duration) {
	if n.ejection.cause == none {
		return
	}
	if n.ejection.cause.capped() && !n.draining && !n.removed {
		g.ejectable.Add(1)
	}
	n.ejection, n.probing, n.backAt = ejection{}, true, now
	g.forget(n)
	g.settle(n, reason)
}

// forget drops the evidence against a member that is starting afresh.
func (g *Group[T]) forget(n *Node[T]) {
	n.window = failureWindow{}
	n.streak.Store(0)
	n.meter.silence.reset()
	n.meter.peak.fades.set(0)
}

// acquit restores a member after a success that began while it was probing, or
// while it was ejected and no other was left.
func (g *Group[T]) acquit(n *Node[T], spell *status, now time.Duration) {
	g.change(func() {
		if n.status.Load() == spell {
			g.readmit(n, "tried as a last resort", now)
			n.probing = false
			g.startWarming(n, now)
			g.settle(n, "an attempt succeeded")
		}
	})
}

// readmitDue ends the ejections whose time is up, and returns the wait until the
// next one is, or 0 if there is none.
func (g *Group[T]) readmitDue() (wait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.now()
	for _, n := range g.members {
		if left := n.ejection.until - now; left <= 0 {
			g.readmit(n, "its ejection is over", now)
		} else if wait == 0 || left < wait {
			wait = left
		}
	}
	return wait
}

// recountEjectable applies the cap to a new list of members. The caller holds g.mu.
func (g *Group[T]) recountEjectable(now time.Duration) {
	var serving int64
	var out []*Node[T]
	for _, n := range g.members {
		if !n.draining {
			serving++
			if n.ejection.cause.capped() {
				out = append(out, n)
			}
		}
	}
	if g.cfg.Ejection.Disabled {
		serving = 0
	}
	g.ejectable.Store(serving/2 - int64(len(out)))
	for ; g.ejectable.Load() < 0; out = out[1:] {
		g.readmit(out[0], "more than half of the members were ejected", now)
	}
}
