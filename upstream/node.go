package upstream

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/cacheline"
)

// A Node is a member as its group sees it. It lasts from the update that adds
// its ID to the one that removes it. Its methods are safe for concurrent use.
type Node[T any] struct {
	group  *Group[T]
	id     string
	seed   uint64 // the hash of id
	meter  *meter
	member atomic.Pointer[listing[T]]
	status atomic.Pointer[status]

	streak   atomic.Int64 // failures in a row
	probeOut atomic.Bool  // an attempt holds the one place of a Probing member
	warmFrom stamp        // when slow start began, or 0

	ctx    context.Context
	cancel context.CancelFunc

	health // guarded by Group.mu
}

// A listing is a member as one update gave it. It is immutable.
type listing[T any] struct {
	Member[T]
	node *Node[T]
}

// ID returns the member's ID.
func (n *Node[T]) ID() string { return n.id }

// Value returns the member's value as of the latest update.
func (n *Node[T]) Value() T { return n.member.Load().Value }

// Weight returns the member's weight, which is at least 1.
func (n *Node[T]) Weight() int { return n.member.Load().Weight }

// InFlight returns the member's load: the number of its open leases.
func (n *Node[T]) InFlight() int { return n.meter.inFlight() }

// Latency returns a moving average of the member's time to answer, or 0 if it
// has not answered yet.
func (n *Node[T]) Latency() time.Duration { return n.meter.latency.get() }

// Context ends when the member is removed or its group is closed. Use it to
// release what you keep for the member; some leases may still be open then.
func (n *Node[T]) Context() context.Context { return n.ctx }

// A meter is what attempts write about a member; the fields that a healthy one
// touches share one cache line. If a member is removed and added again while
// leases are open, its new Node takes over the meter, so MaxInFlight holds.
type meter struct {
	// Their difference is the load, and started is also the count of picks.
	started, finished atomic.Uint64
	latency, timedAt  stamp
	silence           silence
	peak              peak

	failed, canceled atomic.Uint64
	_                [cacheline.Size - 80]byte
}

// inFlight reads started first, so that a race can only make it too low.
func (m *meter) inFlight() int {
	started := m.started.Load()
	return int(max(int64(started-m.finished.Load()), 0))
}

// enter counts one more attempt, unless that would pass a limit other than 0,
// and returns its number.
func (m *meter) enter(limit int) (number uint64, ok bool) {
	if limit == 0 {
		return m.started.Add(1), true
	}
	for {
		started := m.started.Load()
		if int64(started-m.finished.Load()) >= int64(limit) {
			return 0, false
		}
		if m.started.CompareAndSwap(started, started+1) {
			return started + 1, true
		}
	}
}

// A stamp is an atomic duration. A group's times are durations since its base.
type stamp struct{ atomic.Int64 }

func (s *stamp) get() time.Duration  { return time.Duration(s.Load()) }
func (s *stamp) set(d time.Duration) { s.Store(int64(d)) }

func (s *stamp) raise(d time.Duration) {
	for old := s.Load(); old < int64(d) && !s.CompareAndSwap(old, int64(d)); {
		old = s.Load()
	}
}

// average moves an eighth of the way to sample. A race loses one sample.
func (s *stamp) average(sample time.Duration) {
	if old := s.get(); old != 0 {
		sample = old + (sample-old)/8
	}
	s.set(sample)
}
