package upstream

import "fmt"

// An Outcome is how an attempt ended.
type Outcome int

// The outcomes. Failure, Unreachable and Busy count against the member.
const (
	Success     Outcome = iota // the member did the work, whatever the answer meant to the caller
	Failure                    // the member may have received the work, and failed it
	Unreachable                // nothing was sent
	Canceled                   // the caller gave up: not the member's fault
	Busy                       // the member declined the work for lack of room, as with HTTP 429
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if o < Success || o > Busy {
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
	return [...]string{"success", "failure", "unreachable", "canceled", "busy"}[o]
}

// A Lease is one attempt on one member, which counts as in flight until the lease
// is finished. It may be copied, and its methods are safe for concurrent use.
// The zero Lease is finished.
type Lease[T any] struct {
	listing    *listing[T]
	slot       *slot[T]
	generation uint64
}

// Value returns the member's value as it was when the lease was taken.
func (l Lease[T]) Value() (value T) {
	if l.listing != nil {
		value = l.listing.Value
	}
	return value
}

// Node returns the leased member, or nil for the zero Lease.
func (l Lease[T]) Node() *Node[T] {
	if l.listing == nil {
		return nil
	}
	return l.listing.node
}

// edit calls f with the attempt, unless the lease is finished. f must be brief,
// and take no lock.
func (l Lease[T]) edit(f func(*leaseState)) (was leaseState, open bool) {
	if !l.slot.claim(l.generation, l.generation+1) {
		return was, false
	}
	was = l.slot.attempt
	f(&l.slot.attempt)
	if g := l.slot.group; g.shedder != nil {
		g.movedOn(l.listing.node, was.phase, l.slot.attempt.phase)
	}
	l.slot.state.Store(l.generation)
	return was, true
}

// Responded says that the member has begun to answer, and stops the latency clock.
// Call it for a stream or a lent connection, which stay in flight until Done.
// It makes a probing member healthy, so do not call it for an answer that you
// already know is a failure.
func (l Lease[T]) Responded() {
	was, open := l.edit(func(a *leaseState) { a.phase = max(a.phase, answered) })
	if open && was.phase < answered {
		g, n := l.slot.group, l.listing.node
		g.recordResponse(n, &was)
		g.endProbe(n, &was)
	}
}

// Exempt says that no answer is due yet, as in a long poll or while the caller is
// still sending. The wait then counts as neither silence nor latency.
func (l Lease[T]) Exempt() {
	was, open := l.edit(func(a *leaseState) {
		if a.waiting() {
			l.listing.node.meter.Undo(a.wait)
		}
		a.phase = max(a.phase, exempt)
	})
	if open {
		l.slot.group.endProbe(l.listing.node, &was)
	}
}

// Expect ends an exemption: an answer is now due, and the latency clock starts again.
func (l Lease[T]) Expect() {
	l.edit(func(a *leaseState) {
		if g := l.slot.group; a.phase == exempt {
			a.phase = awaiting
			g.beginWait(l.listing.node, a, g.clock.Now())
		}
	})
}

// Done finishes the lease. A second call, through any copy, does nothing.
func (l Lease[T]) Done(o Outcome) {
	if !l.slot.claim(l.generation, l.generation+2) {
		return
	}
	g, n, a := l.slot.group, l.listing.node, &l.slot.attempt
	switch {
	case a.phase >= recorded:
	case o == Success && a.routine(n.status.Load()) && // and no other part is waiting to hear of it:
		!n.room.Rested() && !g.router.policy.foreign && !g.router.policy.usesPeak && !g.shedder.Alert():
		n.meter.Answered()
	case o == Success:
		g.recordSuccess(n, a)
	default:
		l.recordWithCause(o)
	}
	if g.shedder != nil && (a.phase > awaiting || g.shedder.Alert()) {
		g.movedOn(n, a.phase, parked)
	}
	if a.phase != parked {
		g.leave(n, o == Success && a.phase < answered)
	}
	if a.phase == probing {
		g.gate.ReturnProbe(&n.room)
	}
	g.slots.Put(l.slot)
	if g.gate.Waiting() > 0 {
		g.gate.Serve()
	}
}

// movedOn keeps the counts from which the shedder knows the open attempts. A lease that is
// finished is as one that is parked.
func (g *Group[T]) movedOn(n *Node[T], from, to phase) {
	if change := to.open() - from.open(); change != 0 {
		g.shedder.Opened(change)
	}
	if change := to.aside() - from.aside(); change != 0 {
		n.meter.SetAside(change)
	}
}
