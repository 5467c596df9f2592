package upstream

import (
	"github.com/rota/rota/internal/base/cacheline"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/route"
	"github.com/rota/rota/upstream/internal/shed"
)

// A Lease is one attempt on one member, which counts as in flight until the lease
// is finished. It may be copied, and its methods are safe for concurrent use.
// The zero Lease is finished.
type Lease[T any] struct{ lease }

type lease struct {
	listing    *member.Listing
	slot       *slot
	generation uint64
}

type slot struct {
	attempt.Slot
	group *core // never changes
	// These belong to the attempt, as its State does.
	rules rules
	only  member.Filter
	_     cacheline.Pad
}

// Value returns the member's value as it was when the lease was taken.
func (l Lease[T]) Value() (value T) {
	if l.listing != nil {
		value = memberOf[T](l.listing).Value
	}
	return value
}

// Node returns the leased member, or nil for the zero Lease.
func (l Lease[T]) Node() *Node[T] {
	if l.listing == nil {
		return nil
	}
	return l.listing.Node.Public.(*Node[T])
}

// edit calls f with the attempt, unless the lease is finished. f must be brief,
// and take no lock but the shedder's.
func (l lease) edit(f func(*attempt.State)) (was attempt.State, open bool) {
	if l.slot == nil || !l.slot.Lock(l.generation) {
		return was, false
	}
	was = l.slot.State
	f(&l.slot.State)
	l.slot.group.movedOn(l.listing.Node, &was, l.slot.State.Phase)
	l.slot.Unlock(l.generation)
	return was, true
}

// read returns a copy of the attempt, unless the lease is finished.
func (l lease) read() (a attempt.State, open bool) { return l.edit(func(*attempt.State) {}) }

// next returns the attempt, and a request for one that follows it, unless the lease is finished.
func (l lease) next() (a attempt.State, r request, open bool) {
	a, open = l.edit(func(a *attempt.State) {
		r = request{Request: route.Request{Key: a.Key, Session: a.Session, Only: l.slot.only}, rules: l.slot.rules, began: a.Began}
	})
	return a, r, open
}

// Responded says that the member has begun to answer, and stops the latency clock.
// Call it for a stream or a lent connection, which stay in flight until Done.
// It makes a probing member healthy, so do not call it for an answer that you
// already know is a failure.
func (l Lease[T]) Responded() {
	was, open := l.edit(func(a *attempt.State) { a.Phase = max(a.Phase, attempt.Answered) })
	if open && was.Phase < attempt.Answered {
		g, n := l.slot.group, l.listing.Node
		g.monitor.Responded(n, &was)
		g.endProbe(n, &was)
	}
}

// Exempt says that no answer is due yet, as in a long poll or while the caller is
// still sending. The wait then counts as neither silence nor latency.
func (l Lease[T]) Exempt() {
	was, open := l.edit(func(a *attempt.State) {
		if a.Waiting() {
			l.listing.Node.Meter.Undo(a.Wait)
		}
		a.Phase = max(a.Phase, attempt.Exempt)
	})
	if open {
		l.slot.group.endProbe(l.listing.Node, &was)
	}
}

// Expect ends an exemption: an answer is now due, and the latency clock starts again.
func (l Lease[T]) Expect() { l.awaitAgain(attempt.Exempt) }

// NextRequest says that more has been sent on a lease that has responded, such as a transaction's
// next statement. An answer is then due again until the next Responded, so a hang is found.
func (l Lease[T]) NextRequest() { l.awaitAgain(attempt.Answered) }

// awaitAgain starts a new wait for an answer, if the attempt is in the given phase.
func (l lease) awaitAgain(from attempt.Phase) {
	l.edit(func(a *attempt.State) {
		if a.Phase == from {
			a.Phase = attempt.Awaiting
			l.slot.group.monitor.SentAgain(l.listing.Node, a)
		}
	})
}

// SetError says why the attempt failed. If the lease then ends in Failure, Unreachable or
// Busy, err's text becomes the member's [Stats.LastError]. So call it before Done or Retry.
// [Group.Do] and [Group.Hold] call it for you.
func (l Lease[T]) SetError(err error) {
	if err != nil {
		l.edit(func(*attempt.State) { l.slot.SetCause(l.generation, err) })
	}
}

// Done finishes the lease. A second call, through any copy, does nothing.
func (l Lease[T]) Done(o Outcome) { l.done(o) }

func (l lease) done(o Outcome) {
	if l.slot == nil || !l.slot.Finish(l.generation) {
		return
	}
	g, n, a := l.slot.group, l.listing.Node, &l.slot.State
	switch {
	case a.Phase >= attempt.Recorded:
	case o == Success:
		g.monitor.Succeeded(n, a)
	default:
		g.record(n, a, o, l.slot.TakeCause(l.generation))
	}
	if a.Phase > attempt.Awaiting || a.Ticket != (shed.Ticket{}) {
		g.movedOn(n, a, attempt.Parked)
	}
	if a.Phase != attempt.Parked {
		g.leave(n, o == Success && a.Phase < attempt.Answered)
	}
	if a.Phase == attempt.Probing {
		g.gate.ReturnProbe(&n.Room)
	}
	g.slots.Put(l.slot)
	if g.gate.Waiting() > 0 {
		g.gate.Serve()
	}
}

// record passes an outcome to the monitor. cause may be nil.
func (g *core) record(n *member.Node, a *attempt.State, o Outcome, cause error) {
	if o != Success && a.Phase == attempt.Answered && a.Waiter != nil {
		g.gate.CutShort(a.Waiter, a.LeasedAt)
	}
	kind := health.Failed
	switch o {
	case Success:
		g.monitor.Succeeded(n, a)
		return
	case Canceled:
		g.monitor.Canceled(n, a)
		return
	case Unreachable:
		kind = health.Unreachable
	case Busy:
		kind = health.Busy
	}
	n.SetLastError(cause)
	g.monitor.Failed(n, a, kind)
}

// movedOn keeps the counts of the attempts that wait for an answer. A lease that is
// finished is as one that is parked.
func (g *core) movedOn(n *member.Node, was *attempt.State, to attempt.Phase) {
	if was.Waiting() && to > attempt.Awaiting {
		g.shedder.Release(was.Ticket)
	}
	if change := to.Aside() - was.Phase.Aside(); change != 0 {
		n.Meter.SetAside(change)
	}
}
