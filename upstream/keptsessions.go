package upstream

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream/internal/load"
)

// This file decides for how long a member that is out of rotation keeps its sessions.
//
// One that has stopped answering keeps them for sessionWait, because it may only have paused.
//
// The health rules do not judge one that is draining. Once it stops keeping its sessions it never
// starts again in the same drain, so WaitDrained cannot return too soon. It stops on less evidence
// than an ejection needs, because the sessions must leave soon anyway.

// sessionWait outlasts a long garbage collection, and is less than a person waits for a page.
const sessionWait = 2 * time.Second

// keptFailuresInARow is the shortest run that can eject a member in rotation.
const keptFailuresInARow = 5

// keptSessions has a meaning only while its member is draining, silent or probing. It is written under lockedHealth.mu,
// except that anyone may end it or find that the member hangs.
type keptSessions struct {
	until load.Stamp
	// dropped has the bit of each client that keeps failing. One client cannot end the
	// sessions of all others, only of the 1 in 64 that share its bit.
	dropped atomic.Uint64
	hangs   atomic.Bool // stands for Status.Silent, which only a member in rotation can get
}

// startKeeping needs g.health.mu. A member that is added as draining may have
// sessions too, from before this process started.
func (g *Group[T]) startKeeping(n *Node[T], from State, now time.Duration) {
	var until time.Duration
	if g.cfg.DrainKeepsSessions > 0 && (from == Healthy || from == Removed) && !n.listing.Load().NotReady {
		until = now + min(g.cfg.DrainKeepsSessions, math.MaxInt64/2)
	}
	n.doubt = doubt{}
	n.kept.dropped.Store(0)
	n.kept.hangs.Store(false)
	n.kept.until.Set(until)
}

// keepThroughPause is for a member that was last heard from at the given time.
func (g *Group[T]) keepThroughPause(n *Node[T], heardAt time.Duration) {
	n.kept.dropped.Store(0)
	n.kept.until.Set(heardAt + sessionWait)
	time.AfterFunc(heardAt+sessionWait-g.clock.Now(), func() { pause.Wake(g.wake) }) // to move the sessions that wait for room
}

func (g *Group[T]) stopKeeping(n *Node[T]) {
	if until := n.kept.until.Get(); until != 0 && n.kept.until.CompareAndSwap(until, 0) {
		g.roster.wakeDrainWaiters()
		pause.Wake(g.wake) // to move the sessions that wait for it
	}
}

// keeps reports whether n is not healthy and still serves s, which may be nil. If it finds
// that a draining n hangs, it ends that for all sessions, and their attempts can be rescued.
func (g *Group[T]) keeps(n *Node[T], s *Session) bool {
	if s == nil || s.Member != n.id || g.clock.Now() >= n.kept.until.Get() {
		return false
	}
	if status := n.status.Load(); State(status.State) != Draining {
		return status.Silent || State(status.State) == Probing
	}
	since, _ := n.meter.Unanswered()
	if !g.cfg.Ejection.Disabled && n.meter.Quiet() && n.meter.Overtaken(&g.latency) >= g.silenceLimit(n) && g.clock.Now()-since >= sessionWait {
		g.stopKeeping(n)
		n.kept.hangs.Store(true)
		n.announceChange()
		return false
	}
	client, _ := s.Client.Hash()
	return n.kept.dropped.Load()&(1<<(client%64)) == 0 && (!g.cfg.Check.Required || n.passedCheck.Load())
}

// keptSessionFailed needs g.health.mu. A repeat is a failure of a client that has failed before.
func (g *Group[T]) keptSessionFailed(n *Node[T], client uint64, repeat bool) {
	n.doubt.add(n.meter.Answers()) // which starts again whenever the rate is too low to matter
	switch {
	case n.doubt.run < keptFailuresInARow && n.doubt.failures < failuresBeforeSample:
	case repeat:
		n.kept.dropped.Or(1 << (client % 64))
	default:
		g.stopKeeping(n)
	}
}
