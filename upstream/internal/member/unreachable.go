package member

import "time"

// SetUnreachable records whether the latest failure was Unreachable, and how long it took.
func (n *Node) SetUnreachable(unreachable bool, after, now time.Duration) {
	n.unreachableAfter.Set(after)
	n.unreachableAt.Set(now)
	var mark int64
	if unreachable {
		mark = 1 + n.Meter.Answers()
	}
	n.unreachableMark.Store(mark)
}

// LastUnreachable reports whether the latest outcome was Unreachable.
func (n *Node) LastUnreachable() bool { return n.unreachableMark.Load() == 1+n.Meter.Answers() }

// quickRefusal is a round trip across a continent. A dial that times out takes far longer.
const quickRefusal = 150 * time.Millisecond

// RefusesQuickly reports whether the latest outcome was Unreachable, and was known at once.
func (n *Node) RefusesQuickly() bool {
	return n.LastUnreachable() && n.unreachableAfter.Get() < quickRefusal
}

// Work that waits for an unreachable member to come back dials it this often, however much there is.
const redialInterval = 100 * time.Millisecond

// MayRedial reports whether such work may try the member now. While a dial is under way, it must
// wait until that has had ample time to fail.
func (n *Node) MayRedial(now time.Duration) bool {
	last, wait := n.redialedAt.Get(), redialInterval
	if n.unreachableAt.Get() < last {
		wait = max(wait, 2*n.unreachableAfter.Get())
	}
	return !n.LastUnreachable() || now-last >= wait
}

// Redial is MayRedial that takes the turn. If the last dial has not failed, it has connected,
// and there are no more turns to take.
func (n *Node) Redial(now time.Duration) bool {
	last := n.redialedAt.Get()
	return n.MayRedial(now) && (!n.LastUnreachable() || n.unreachableAt.Get() < last || n.redialedAt.CompareAndSwap(last, now))
}
