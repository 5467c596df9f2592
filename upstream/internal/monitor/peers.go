package monitor

import (
	"slices"
	"time"

	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// This file gives the health rules and the watch for hangs a member's peers; see route.PeerSet.

// somePeers is a [health.SomePeers]. It needs m.mu.
func (m *Monitor) somePeers(h, wanted *health.Member) (some []*health.Member) {
	set := m.Router.PeerSetOf(m.byHealth[h].node, m.Clock.Now())
	if set == nil {
		return nil
	}
	some = []*health.Member{h}
	if r := m.byHealth[wanted]; r != nil && slices.Contains(set, r.node) {
		some = append(some, wanted)
	}
	for n := range set.Some() {
		if r := m.byNode[n]; r != nil {
			some = append(some, r.health)
		}
	}
	return some
}

// peers sums up the members with which the watch for hangs compares one. That one is among them.
type peers struct {
	latencySum         time.Duration
	timed, fit, silent int

	latency        time.Duration // the usual time to answer
	newestAnswered time.Duration // the latest time at which an answered attempt was sent
	lastAnswerAt   time.Duration
	doneAt         time.Duration // when one was last seen to have answered all that it had
}

// sumUp follows the update of every member.
func (w *hangWatch) sumUp(now time.Duration) {
	clear(w.bySet)
	w.all = peers{latency: w.Latency.Average(), newestAnswered: w.Latency.NewestAnswered(), lastAnswerAt: w.Latency.LastAnswerAt(), doneAt: w.all.doneAt}
	for _, s := range w.silences {
		w.add(&w.all, s, now)
	}
}

// peersOf sums up each set once in a look.
func (w *hangWatch) peersOf(n *member.Node, now time.Duration) *peers {
	set := w.Router.PeerSetOf(n, now)
	if set == nil {
		return &w.all
	}
	p := w.bySet[set[0]]
	if p == nil {
		p = new(peers)
		for _, peer := range set {
			p.newestAnswered, p.lastAnswerAt = max(p.newestAnswered, peer.Meter.NewestAnswered()), max(p.lastAnswerAt, peer.Meter.LastAnswerAt())
			if s := w.silences[peer]; s != nil {
				w.add(p, s, now)
			}
		}
		p.latency = p.latencySum / time.Duration(max(p.timed, 1))
		w.bySet[set[0]] = p
	}
	return p
}

func (w *hangWatch) add(p *peers, s *silence, now time.Duration) {
	if latency := s.node.Meter.Latency(); latency != 0 {
		p.latencySum, p.timed = p.latencySum+latency, p.timed+1
	}
	if status := s.node.Status(); status.State.Fit() || status.Silent {
		if p.fit++; s.owes && now-s.since >= w.config().Silence {
			p.silent++
		}
	}
	p.doneAt = max(p.doneAt, s.doneAt)
}

// latencyBeside returns the mean latency of the members other than n, or 0 if none has one.
func (p *peers) latencyBeside(n *member.Node) time.Duration {
	sum, timed := p.latencySum, p.timed
	if own := n.Meter.Latency(); own != 0 {
		sum, timed = sum-own, timed-1
	}
	if timed <= 0 {
		return 0
	}
	return max(sum, 0) / time.Duration(timed)
}
