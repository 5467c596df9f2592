package upstream

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/cacheline"
)

// A member is found silent in two steps, both taken when it is about to be used.
//
//  1. It has left attempts unanswered, and a peer has answered a later one. The
//     attempt that it gets now is the witness.
//  2. It has still answered nothing, and a peer has answered an attempt that was
//     sent long after the witness.
//
// If all members are equally slow, nobody overtakes by that much. If clients hang
// up on all of them, each gets its witness to answer before it is judged.

// suspiciousCount unanswered attempts in a row are unlikely to be chance.
const suspiciousCount = 3

// silence is a member's attempts since its last answer.
type silence struct {
	run     atomic.Int64 // when the first was sent, with their count in the low bits
	witness stamp        // when it was sent; it belongs to an earlier run if before this one
}

const countMask = 1<<12 - 1

func split(run int64) (since time.Duration, count int64) {
	return time.Duration(run &^ countMask), run & countMask
}

// sent records an attempt. A probe is a witness without more evidence.
func (s *silence) sent(now time.Duration, probe bool, peers *pulse) {
	var run, next int64
	for done := false; !done; done = s.run.CompareAndSwap(run, next) {
		switch run = s.run.Load(); run & countMask {
		case 0:
			next = int64(now)&^countMask + 1
		case countMask:
			next = run
		default:
			next = run + 1
		}
	}
	if since, count := split(next); count < suspiciousCount {
		if probe {
			s.witness.set(now)
		}
	} else if s.witness.get() < since && peers.answered.get() > since+countMask {
		s.witness.set(now)
	}
}

// withdraw forgets the attempt that was sent at the given time.
func (s *silence) withdraw(sent time.Duration) {
	for {
		run := s.run.Load()
		if since, count := split(run); count == 0 || sent < since {
			return
		}
		if s.run.CompareAndSwap(run, run-1) {
			s.witness.CompareAndSwap(int64(sent), 0)
			return
		}
	}
}

func (s *silence) reset() {
	if s.run.Load() != 0 { // a load is far cheaper than a store
		s.run.Store(0)
	}
}

// A pulse is how the group as a whole is answering. Every core reads it, so it
// is written at most once in each sampleInterval.
type pulse struct {
	_        cacheline.Pad
	now      stamp // a coarse clock, for pickers
	sampled  stamp
	answered stamp // the latest time at which an attempt that has been answered was sent
	latency  stamp
	scouted  stamp // when a backup was last sent work, to see whether it answers
	_        cacheline.Pad
}

const sampleInterval = 250 * time.Microsecond

func (p *pulse) tick(now time.Duration) {
	if now-p.now.get() >= sampleInterval {
		p.now.set(now)
	}
}

func (p *pulse) answer(sent, now time.Duration) {
	if now-p.sampled.get() >= sampleInterval {
		p.sampled.set(now)
		p.answered.raise(sent)
		p.latency.average(now - sent)
	}
}

// ejectIfSilent takes the second step.
func (g *Group[T]) ejectIfSilent(n *Node[T], now time.Duration) {
	since, count := split(n.meter.silence.run.Load())
	if count < suspiciousCount && (count == 0 || !n.probeOut.Load()) {
		return
	}
	witness := n.meter.silence.witness.get()
	if witness < since || g.pulse.answered.get()-witness < g.patience(n) || g.ejectable.Load() <= 0 {
		return
	}
	g.change(func() {
		if n.status.Load().state.fit() {
			g.eject(n, silent, fmt.Sprintf("no answer for %v while others answered", (now-since).Round(time.Millisecond)), now)
		}
	})
}

func (g *Group[T]) usualLatency(n *Node[T]) time.Duration {
	return max(n.Latency(), g.pulse.latency.get())
}

func (g *Group[T]) patience(n *Node[T]) time.Duration {
	return max(g.cfg.Ejection.Silence, 4*g.usualLatency(n))
}

// scout returns a tier of backups to use in place of n, once in a while, if n is
// quiet and so is the whole group. Idle backups answer nothing, so a hung primary
// would otherwise have no peer to be compared with.
func (g *Group[T]) scout(v *view[T], t *tier[T], n *Node[T], now time.Duration) *tier[T] {
	since, count := split(n.meter.silence.run.Load())
	if count < suspiciousCount || g.ejectable.Load() <= 0 {
		return nil
	}
	last := g.pulse.scouted.get()
	if now-max(since, last, g.pulse.sampled.get()) < g.patience(n) {
		return nil
	}
	for _, backups := range v.tiers[slices.Index(v.tiers, t)+1:] {
		if len(backups.fit) > 0 && g.pulse.scouted.CompareAndSwap(int64(last), int64(now)) {
			return backups
		}
	}
	return nil
}
