package monitor

import (
	"context"
	"math"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// This file finds the members that hang. It runs on time, and looks at every member that owes an
// answer, whether or not that member is listed or still gets picks.
//
// Silence alone shows nothing, since all members may be slow. So what is measured is the peers'
// lead: how much later than the silent member they were sent work that they have answered.
//
//   - A member that has left a test attempt unanswered is sure to hang once the lead reaches its
//     silence limit. Package load says which attempt is the test. The member is ejected.
//   - A member that gets no more work cannot be tested, and the few attempts that it has may just
//     be slow. So it takes twice that lead. With fewer than three attempts it also takes twice the
//     longest that work has lately taken. Its attempts are then rescued. It is ejected only if it
//     is full, which costs no capacity.

const (
	// A member gets no more work if its peers have answered so many attempts, and two each, since
	// it got any. In a rotation it would have had two turns by then, and with fewer than 16 a member
	// of a small group is often left out by chance.
	passedOverAfter = 16
	// The lead must be this many times as long if most members are silent, which slow work explains
	// better than a hang does. So it must for an ejection that no waiting session is in need of.
	withoutHurry = 5
	// A member that passes its checks may be loading something for its first answer, and start
	// again each time that its probe is rescued. So each probe gets twice the time, this often.
	// By default the last gets 1.6 s, which a caller can still bear.
	probeDoublings = 3
	// A member is a peer until it has been idle for this long. That covers a rotation of ten
	// members at one request a second.
	peerMemory = 10 * time.Second
)

// A silence is what the watch knows of one member.
type silence struct {
	node *member.Node

	// These are as at the last look.
	answers    int64
	entered    uint64
	unanswered int
	answered   bool // since the look before
	owes       bool // some attempt waits for an answer
	taken      bool // it is not in the watchlist, and not released

	activeAt     time.Duration // when it was last seen to get, owe or give an answer
	since        time.Duration // it has given no answer from then on
	doneAt       time.Duration // when it was last seen to have answered all that it had
	lastSentBy   time.Duration // none of its attempts was sent later
	groupSamples uint64        // of the group's answers, at that time
	peersLatency time.Duration // when it last answered
	ejections    int           // for silence, since it last answered
}

// A hangWatch belongs to one goroutine.
type hangWatch struct {
	*Monitor
	silences map[*member.Node]*silence

	// These are from the latest look.
	all   peers
	bySet map[*member.Node]*peers // by a set's first member
}

// watch puts n under the watch for hangs, until it owes no answer. It does so even while ejection is
// off: by the time that it is turned on, n may have left the list with attempts still open.
func (m *Monitor) watch(n *member.Node) {
	if !n.Watched() {
		m.watchlist.Add(n)
		pause.Wake(m.wakeWatch)
	}
}

// WatchForHangs runs until ctx ends. It sleeps while no member has work.
func (m *Monitor) WatchForHangs(ctx context.Context) {
	w := hangWatch{Monitor: m, silences: map[*member.Node]*silence{}, bySet: map[*member.Node]*peers{}}
	timer := time.NewTimer(forever)
	defer timer.Stop()
	for wait := forever; ; wait = w.look(m.Clock.Now()) {
		usual := max(m.config().Silence/2, time.Millisecond)
		woken := m.wakeWatch
		if timer.Reset(wait); wait <= usual {
			woken = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-m.reconfigured: // the wait may come from a longer Silence
		case <-woken:
			pause.Until(ctx, usual/8, m.reconfigured) // so that a group of many quiet members is not searched for each attempt
		}
	}
}

const forever = time.Duration(math.MaxInt64)

// look judges every member that is watched, and returns how soon to look again.
func (w *hangWatch) look(now time.Duration) time.Duration {
	for _, n := range w.watchlist.Take() {
		if w.silences[n] == nil {
			w.silences[n] = &silence{node: n, answers: -1}
		}
		w.silences[n].taken, w.silences[n].activeAt = true, now
	}
	for _, s := range w.silences {
		w.update(s, now)
	}
	w.sumUp(now)
	wait := forever
	for n, s := range w.silences {
		p := w.peersOf(n, now)
		if s.answered {
			s.peersLatency = p.latencyBeside(n)
		}
		limit, silentFor := w.limit(s, p), now-s.since
		if (s.owes || s.unanswered > 0) && !w.config().Health.Disabled {
			w.judge(s, p, limit, now)
		}
		switch {
		case s.owes && silentFor >= w.config().Silence/4:
			wait = min(wait, max(limit, silentFor)/16)
		case s.activeAt == now:
			wait = min(wait, w.config().Silence/2)
		case s.taken:
			w.release(s)
		case n.State() == health.Removed, n.State() == health.Healthy && s.unanswered == 0 && now-s.activeAt > peerMemory:
			delete(w.silences, n)
		}
	}
	return max(wait, time.Millisecond)
}

// release stops the watch until the member's next attempt. The member is still judged at each
// look, because attempts that their callers gave up count too.
func (w *hangWatch) release(s *silence) {
	s.taken = false
	if w.watchlist.Release(s.node); s.node.Meter.Waiting() > 0 { // an attempt has just begun, and may have seen it as watched
		w.watch(s.node)
	} else if s.node.State() == health.Removed {
		delete(w.silences, s.node)
	}
}

// update reads what has happened to a member since the last look.
func (w *hangWatch) update(s *silence, now time.Duration) {
	meter := s.node.Meter
	answers, entered, owed := meter.Answers(), meter.Entered()+s.node.Counts.Renewed.Load(), s.owes || s.unanswered > 0
	firstSent, unanswered := meter.Unanswered()
	answered, sent := answers > s.answers, entered != s.entered || unanswered > s.unanswered
	if answered {
		s.ejections = 0
		s.node.SetHang(nil)
	}
	if answered || !owed || meter.AliveAt() > s.since {
		if s.since = now; unanswered > 0 {
			s.since = max(firstSent, meter.AliveAt())
		}
	}
	if sent || answered {
		s.lastSentBy, s.groupSamples = now, w.Latency.Samples()
	}
	s.answers, s.entered, s.unanswered, s.answered, s.owes = answers, entered, unanswered, answered, meter.Waiting() > 0
	if answered && !s.owes && unanswered == 0 {
		s.doneAt = now
	}
	if sent || answered || s.owes {
		s.activeAt = now
	}
}

// limit is the member's silence limit. A silent member's own latency stands still. If its peers
// have become quicker since it last answered, as when a slow spell is over, so should it have.
func (w *hangWatch) limit(s *silence, p *peers) time.Duration {
	own := s.node.Meter.Latency()
	if theirs := p.latencyBeside(s.node); theirs != 0 && theirs < s.peersLatency {
		own = time.Duration(float64(own) * float64(theirs) / float64(s.peersLatency))
	}
	limit := w.Latency.SilenceLimit(max(own, p.latency), min(w.config().Silence, forever>>(probeDoublings+4)))
	if s.node.State() == health.Probing && s.node.PassedCheck.Load() {
		limit <<= min(s.ejections, probeDoublings)
	}
	return limit
}

func (w *hangWatch) judge(s *silence, p *peers, limit, now time.Duration) {
	n := s.node
	if n.Meter.Overtaken(p.newestAnswered) >= limit {
		if n.State().Fit() {
			w.eject(s, now)
		}
		if !n.State().Fit() { // or else its peers leave so much unanswered that this may be chance
			w.found(s, true, now)
			return
		}
	}
	lead := w.untestedLead(s, p, now)
	mostAreSilent := p.silent > 1 && 2*p.silent > p.fit && !n.State().Leaving()
	if mostAreSilent {
		limit *= withoutHurry
	}
	if lead < 2*limit || !n.Meter.Quiet() && lead < 2*w.Latency.Slowest(now) {
		return
	}
	w.found(s, false, now)
	if n.Room.Full() && (lead >= withoutHurry*sessionWait || lead >= sessionWait && n.Room.Awaited() && !mostAreSilent) {
		if w.endDrainingSessions(n); n.State() == health.Healthy { // one that is probing is judged by its probe
			w.eject(s, now)
		}
	}
}

// untestedLead returns the peers' lead over the latest attempt of a member that gets no more
// work, or 0 if there is nothing to judge.
func (w *hangWatch) untestedLead(s *silence, p *peers, now time.Duration) time.Duration {
	switch n := s.node; {
	case !s.owes, s.unanswered == 0 && n.Meter.AliveAt() != 0: // its caller vouches for it
		return 0
	case p.lastAnswerAt < now-w.config().Silence && (n.Hang() != nil || n.Meter.Waiting() > 1 && p.doneAt > s.since):
		// The peers have no work with which to get ahead, perhaps because it holds all of the callers.
		// Time stands in for them, if it was found to hang before, or they have finished their part.
		return now - s.lastSentBy
	case n.State() != health.Healthy, n.Room.Full(), w.Latency.Samples()-s.groupSamples >= uint64(max(passedOverAfter, 2*w.all.fit)):
		return p.newestAnswered - s.lastSentBy
	default:
		return 0
	}
}

// eject does nothing to a member that is not in rotation.
func (w *hangWatch) eject(s *silence, now time.Duration) {
	w.reportOn(s.node, func(r *record, _ time.Duration) {
		if s.node.Meter.Answers() > s.answers || !r.health.State().Fit() {
			return
		}
		if w.tracker.Silent(r.health, max(s.unanswered, 1), now-s.since, now); r.health.State() == health.Ejected {
			s.ejections++
		}
	})
	if s.node.Meter.Answers() > s.answers { // an answer came meanwhile, and may not have seen the ejection
		w.alive(s.node)
	}
}

// found tells the member's attempts.
func (w *hangWatch) found(s *silence, sure bool, now time.Duration) {
	if h := s.node.Hang(); h == nil || h.At < s.lastSentBy || sure && !h.Sure {
		s.node.SetHang(&member.Hang{Since: s.since, At: now, Sure: sure, Repeated: h != nil})
	}
	if sure && now-s.since >= sessionWait {
		w.endDrainingSessions(s.node)
	}
}

func (w *hangWatch) endDrainingSessions(n *member.Node) {
	if n.State() == health.Draining {
		w.endSessions(n)
	}
}

// RescueAt returns when an attempt on n should also go to another member, or 0 if there is no
// reason to. Ask again after n's next change.
func (m *Monitor) RescueAt(n *member.Node, a *attempt.State) time.Duration {
	var at time.Duration
	switch h := n.Hang(); {
	case h == nil || !a.Waiting() || a.Wait.SentAt > h.At:
	case a.Origin == attempt.Duplicated && !a.Replaces && !h.Sure: // work that is slow on two members is slow work
	case a.Session != nil && a.Session.Member == n.ID:
		at = h.Since + sessionWait
	default:
		at = h.At
	}
	// A member that fails its checks may only be shutting down, and answer yet.
	if at == 0 && n.State() == health.Down && a.Phase <= attempt.Exempt {
		at = a.Wait.SentAt + m.SilenceLimit(n)
	}
	return at
}

// SilenceLimit is how far its peers may get ahead of n before it counts as hung.
func (m *Monitor) SilenceLimit(n *member.Node) time.Duration {
	return m.Latency.SilenceLimit(n.Meter.Latency(), m.config().Silence)
}
