package upstream

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/cacheline"
)

// An Outcome is how an attempt ended.
type Outcome int

// The outcomes. Failure and Unreachable count against the member.
const (
	Success     Outcome = iota // the member did the work, whatever the answer meant to the caller
	Failure                    // the member may have received the work, and failed it
	Unreachable                // nothing was sent
	Canceled                   // the caller gave up: not the member's fault
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if o < Success || o > Canceled {
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
	return [...]string{"success", "failure", "unreachable", "canceled"}[o]
}

// A Lease is one attempt on one member, which counts as in flight until the lease
// is finished. It may be copied, and its methods are safe for concurrent use.
// The zero Lease is finished.
type Lease[T any] struct {
	slot       *slot
	generation uint64
	node       *Node[T]
	member     *Member[T]
	spell      *status
	began      time.Duration
	key        rota.Key
	past       *attempt
}

// A slot holds what the copies of a lease share. Slots are reused; finishing a
// lease moves its slot to the next generation, which no copy matches.
type slot struct {
	state   atomic.Uint64 // the generation, above the flags
	resumed stamp         // replaces Lease.began if wasResumed
	_       [cacheline.Size - 16]byte
}

const (
	hasAnswer  = 1 << iota // Responded was called
	isExempt               // between Exempt and Expect
	wasResumed             // Expect was called
	isProbe                // it holds Node.probeOut
	isParked               // it is left out of the member's load while its retry waits

	flagMask = 1<<iota - 1
)

// flags are those of a lease, with the time from which it has waited for an answer.
type flags struct {
	bits uint64
	sent time.Duration
}

func (f flags) has(bit uint64) bool { return f.bits&bit != 0 }
func (f flags) waiting() bool       { return !f.has(hasAnswer | isExempt) }

// update clears some flags and adds to the state, unless the lease is finished or
// has a flag in unless. It returns the flags from before.
func (l *Lease[T]) update(unless, remove, add uint64) (was flags, ok bool) {
	for l.slot != nil {
		state := l.slot.state.Load()
		if state&^flagMask != l.generation || state&unless != 0 {
			break
		}
		was = flags{state & flagMask, l.began}
		if was.has(wasResumed) {
			was.sent = l.slot.resumed.get()
		}
		if l.slot.state.CompareAndSwap(state, state&^remove+add) {
			return was, true
		}
	}
	return was, false
}

func (l *Lease[T]) flags() (f flags, open bool) { return l.update(0, 0, 0) }

// Value returns the member's value as it was when the lease was taken.
func (l Lease[T]) Value() (value T) {
	if l.member != nil {
		value = l.member.Value
	}
	return value
}

// Node returns the leased member.
func (l Lease[T]) Node() *Node[T] { return l.node }

// Responded says that the member has begun to answer, and stops the latency clock.
// Call it for a stream or a lent connection, which stay in flight until Done.
func (l Lease[T]) Responded() {
	if was, ok := l.update(hasAnswer, isProbe, hasAnswer); ok {
		g := l.node.group
		g.answered(l.node, was, g.now())
		g.endProbe(l.node, was)
	}
}

// Exempt says that no answer is due yet, as in a long poll or while the caller is
// still sending. The wait then counts as neither silence nor latency.
func (l Lease[T]) Exempt() {
	if was, ok := l.update(hasAnswer|isExempt, isProbe, isExempt); ok {
		l.node.meter.withdraw(was.sent)
		l.node.group.endProbe(l.node, was)
	}
}

// Expect ends an exemption: an answer is now due, and the latency clock starts again.
func (l Lease[T]) Expect() {
	if f, open := l.flags(); !open || f.has(hasAnswer) || !f.has(isExempt) {
		return
	}
	g := l.node.group
	now := g.now()
	l.slot.resumed.set(now)
	// Recorded first, so that an answer racing with this call cannot be missed.
	g.sent(l.node, now, l.spell.state == Probing)
	if _, ok := l.update(hasAnswer, isExempt|wasResumed, wasResumed); !ok {
		l.node.meter.withdraw(now)
	}
}

// Done finishes the lease. A second call, through any copy, does nothing.
func (l Lease[T]) Done(o Outcome) {
	was, ok := l.update(0, flagMask, flagMask+1)
	if !ok {
		return
	}
	n, g := l.node, l.node.group
	g.slots.Put(l.slot)
	g.judge(n, l.spell, was, o)
	if !was.has(isParked) {
		g.leave(n)
	}
	g.endProbe(n, was)
	g.serveQueue()
}
