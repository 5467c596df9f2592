package admission

import (
	"container/heap"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/load"
)

// ErrQueueFull means that MaxQueue callers wait already.
var ErrQueueFull = errors.New("admission: the queue is full")

// A Queue holds the requests that found no room. It serves them oldest first, except that
// those who are too late to finish come after all others. Serving one takes time in the
// logarithm of its length, however many members are waited for.
type Queue struct {
	limit   int // 0 is none
	clock   *load.Clock
	latency *load.GroupLatency
	length  atomic.Int64  // written under mu; read without it, so an empty queue costs no lock
	crowded atomic.Bool   // anyMember has waiters
	lost    atomic.Uint64 // requests that were refused or gave up
	recheck atomic.Bool   // something other than room has changed

	// freedMu is taken under any lock, and never held while another is taken.
	freedMu sync.Mutex
	freed   []*Lane // whose member may have room again; guarded by freedMu

	mu        sync.Mutex // guards the rest, and all lanes and waiters
	arrivals  uint64
	anyMember Lane
	named     map[*Lane]bool // the other lanes that have waiters
	reviews   reviews
	lateness  lateness
	serving   lanes     // reused by serveLocked
	passed    []*Waiter // likewise
}

// An Offer is what came of offering a waiter a lease.
type Offer int

// The results.
const (
	Over     Offer = iota // it has a lease or an error
	NoRoom                // there is none for the rest of its lane either
	NotForIt              // another in its lane may have more luck
)

// A Waiter is a request in the queue.
type Waiter struct {
	Place func() Offer // runs under the queue's lock
	Lane  *Lane        // nil if it does not wait for one member

	number             uint64
	arrived, deadline  time.Duration // the second is 0 if it has none
	proven, outstaysAt time.Duration // see outstayed
	late, queued       bool
	index, reviewIndex int // in its lane, and in Queue.reviews while outstaysAt is set
	served             chan struct{}
}

// Expired reports whether its caller's deadline has passed.
func (w *Waiter) Expired(now time.Duration) bool { return w.deadline != 0 && now >= w.deadline }

// Waiting returns the number of waiters.
func (q *Queue) Waiting() int { return int(q.length.Load()) }

// Crowded reports whether some waiter is not waiting for one named member.
func (q *Queue) Crowded() bool { return q.crowded.Load() }

// Wait queues a request until it is placed. The error is the context's, or [ErrQueueFull].
func (q *Queue) Wait(ctx context.Context, w *Waiter) error {
	w.served, w.arrived = make(chan struct{}), q.clock.Now()
	if deadline, ok := ctx.Deadline(); ok {
		w.deadline = w.arrived + min(time.Until(deadline), longestWait)
	}
	if !q.join(w) {
		return ErrQueueFull
	}
	select {
	case <-w.served:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !w.queued {
		return nil
	}
	q.remove(w)
	q.lost.Add(1)
	q.lateness.gaveUp(w, q.latency.Average(), q.clock.Now())
	return ctx.Err()
}

// longestWait keeps a sum of times from overflowing.
const longestWait = 10_000 * time.Hour

func (q *Queue) join(w *Waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.Lane == nil {
		w.Lane = &q.anyMember
		q.crowded.Store(true)
	} else {
		q.named[w.Lane] = true
	}
	q.arrivals++
	w.number, w.queued = q.arrivals, true
	heap.Push(&w.Lane.waiters, w)
	w.Lane.length.Add(1)
	q.length.Add(1)
	// A lease may have ended before the lengths were raised. And its member may have changed
	// since it was chosen, in a way that matters only to this waiter.
	q.free(w.Lane)
	if q.serveLocked(); w.queued && w.Lane != &q.anyMember && w.Place() == Over {
		q.finish(w)
	}
	if q.limit == 0 || q.Waiting() <= q.limit || !w.queued {
		return true
	}
	q.remove(w)
	q.lost.Add(1)
	return false
}

// Abandoned records that a former waiter's caller gave up on its attempt after the given time.
func (q *Queue) Abandoned(w *Waiter, after time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	usual, now := q.latency.Average(), q.clock.Now()
	q.lateness.gaveUp(w, usual, now)
	q.lateness.ranOut(after, usual, now)
}

// free notes that a lane's member may have room.
func (q *Queue) free(l *Lane) {
	if l.length.Load() > 0 && !l.freed.Swap(true) {
		q.freedMu.Lock()
		defer q.freedMu.Unlock()
		q.freed = append(q.freed, l)
	}
}

// Serve gives leases to the waiters that there is room for. Call it after anything that
// may have made room.
func (q *Queue) Serve() {
	if q.Waiting() > 0 {
		q.ServeThen(func() {})
	}
}

// ServeThen places a new request, after those that came earlier.
func (q *Queue) ServeThen(place func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.serveLocked()
	place()
}

func (q *Queue) serveLocked() {
	now, recheck := q.clock.Now(), q.recheck.Swap(false)
	q.reviewLate(now)
	for q.chooseLanes(recheck); len(q.serving) > 0; {
		l := q.serving[0]
		w := l.waiters[0]
		if !w.late && q.lateness.tooLate(w, now) {
			q.makeLate(w)
		} else if offer := w.Place(); offer == Over {
			q.finish(w)
		} else if offer == NotForIt || recheck && l != &q.anyMember {
			q.passed = append(q.passed, heap.Pop(&l.waiters).(*Waiter))
		} else {
			heap.Pop(&q.serving)
			continue
		}
		if len(l.waiters) == 0 {
			heap.Pop(&q.serving)
		} else {
			heap.Fix(&q.serving, 0)
		}
	}
	for _, w := range q.passed {
		heap.Push(&w.Lane.waiters, w)
	}
	clear(q.passed)
	q.passed = q.passed[:0]
}

// chooseLanes sets q.serving to the lanes in which somebody may be placed.
func (q *Queue) chooseLanes(all bool) {
	if len(q.anyMember.waiters) > 0 {
		q.serving = append(q.serving, &q.anyMember)
	}
	q.freedMu.Lock()
	for _, l := range q.freed {
		if l.freed.Store(false); !all && q.named[l] {
			q.serving = append(q.serving, l)
		}
	}
	clear(q.freed)
	q.freed = q.freed[:0]
	q.freedMu.Unlock()
	if all {
		q.serving = slices.AppendSeq(q.serving, maps.Keys(q.named))
	}
	heap.Init(&q.serving)
}

func (q *Queue) makeLate(w *Waiter) {
	w.late = true
	heap.Fix(&w.Lane.waiters, w.index)
	if w.outstaysAt != 0 {
		heap.Push(&q.reviews, w)
	}
}

// reviewLate gives late waiters that have outstayed the others their place again.
func (q *Queue) reviewLate(now time.Duration) {
	for len(q.reviews) > 0 && q.reviews[0].outstayed(now) {
		w := heap.Pop(&q.reviews).(*Waiter)
		w.late, w.outstaysAt = false, 0
		heap.Fix(&w.Lane.waiters, w.index)
	}
}

func (q *Queue) finish(w *Waiter) {
	q.remove(w)
	close(w.served)
}

// remove needs q.mu.
func (q *Queue) remove(w *Waiter) {
	heap.Remove(&w.Lane.waiters, w.index)
	if w.queued = false; w.outstaysAt != 0 {
		heap.Remove(&q.reviews, w.reviewIndex)
	}
	q.length.Add(-1)
	if w.Lane.length.Add(-1) == 0 {
		delete(q.named, w.Lane)
	}
	q.crowded.Store(q.anyMember.length.Load() > 0)
}
