package monitor

import (
	"math"
	"time"

	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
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

// updateSessions follows a change of state. It needs m.mu.
func (m *Monitor) updateSessions(r *record, t health.Transition, now time.Duration) {
	n := r.node
	switch to := t.To.State; {
	case t.From == health.Healthy && t.To.Silent:
		since, _ := n.Meter.Unanswered()
		m.keepThroughPause(n, since)
	case to == health.Draining && t.From != health.Draining:
		// A member that is added as draining may have sessions too, from before this process started.
		var until time.Duration
		if m.config().DrainKeepsSessions > 0 && (t.From == health.Healthy || t.From == health.Removed) && !n.Listing().NotReady {
			until = now + min(m.config().DrainKeepsSessions, math.MaxInt64/2)
		}
		r.recent = recentResults{}
		m.keepSessions(n, until)
	case to != health.Probing && to != health.Draining && !t.To.Silent:
		n.Sessions.Keep(0)
	}
}

// keepThroughPause is for a member that was last heard from at the given time. It needs m.mu.
func (m *Monitor) keepThroughPause(n *member.Node, heardAt time.Duration) {
	m.keepSessions(n, heardAt+sessionWait)
}

// keepSessions needs m.mu.
func (m *Monitor) keepSessions(n *member.Node, until time.Duration) {
	if n.Sessions.Keep(until); until != 0 {
		m.keeping[n] = true
		m.Wake()
	}
}

// expireSessions moves the sessions that wait for a member whose time is up. It returns when the
// next one's is, or 0. It needs m.mu.
func (m *Monitor) expireSessions(now time.Duration) (next time.Duration) {
	for n := range m.keeping {
		if until := n.Sessions.Until(); until <= now {
			delete(m.keeping, n)
			m.Gate.MembersChanged()
		} else if next == 0 || until < next {
			next = until
		}
	}
	return next
}

func (m *Monitor) endSessions(n *member.Node) {
	if n.Sessions.End() {
		m.Roster.WakeDrainWaiters()
		m.Wake() // to move the sessions that wait for it
	}
}

// keptSessionFailed needs m.mu. A repeat is a failure of a client that has failed before.
func (m *Monitor) keptSessionFailed(r *record, client uint64, repeat bool) {
	r.recent.add(r.node.Meter.Answers()) // which starts again whenever the rate is too low to matter
	switch {
	case r.recent.run < keptFailuresInARow && r.recent.failures < failuresBeforeSample:
	case repeat:
		r.node.Sessions.Drop(client)
		m.Gate.MembersChanged()
		m.Wake()
	default:
		m.endSessions(r.node)
	}
}
