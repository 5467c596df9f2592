package admission

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/load"
)

// ErrQueueFull means that MaxQueue callers wait already.
var ErrQueueFull = errors.New("admission: the queue is full")

// A Queue holds the requests that found no room. It serves them oldest first, except that
// those who are too late to finish come after all others.
type Queue struct {
	limit   int // 0 is none
	clock   *load.Clock
	latency *load.GroupLatency
	length  atomic.Int64  // written under mu; read without it, so an empty queue costs no lock
	crowded atomic.Bool   // anyMember has waiters
	lost    atomic.Uint64 // requests that were refused or gave up

	mu        sync.Mutex // guards the rest, and all lanes and waiters
	arrivals  uint64
	anyMember Lane
	lanes     []*Lane // those that have waiters
	serving   []*Lane // reused by serveLocked
	lateness  lateness
}

// A Lane holds the waiters for one member, or for any. A lane that cannot move is passed
// over in one step, however long it is.
type Lane struct {
	inTime, late list.List // of *Waiter; the late ones are newest first
	stuck        func() bool
	next         *list.Element // while the queue is being served
}

// A Waiter is a request in the queue.
type Waiter struct {
	// Place tries to give it a lease, and reports whether its wait is over. It runs under
	// the queue's lock.
	Place  func() bool
	Lane   *Lane // nil if it does not wait for one member
	Choosy bool  // another in its lane may be placed although it is not

	number             uint64
	arrived, deadline  time.Duration // the second is 0 if it has none
	proven, outstaysAt time.Duration // see outstayed
	list               *list.List    // nil once it has left the queue
	position           *list.Element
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
	if w.list == nil {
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
	}
	if w.Lane.empty() {
		q.lanes = append(q.lanes, w.Lane)
	}
	q.arrivals++
	w.number, w.list, w.position = q.arrivals, &w.Lane.inTime, w.Lane.inTime.PushBack(w)
	q.length.Add(1)
	q.crowded.Store(!q.anyMember.empty())
	q.serveLocked() // a lease may have ended before length was raised
	if q.limit == 0 || q.Waiting() <= q.limit || w.list == nil {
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
	q.serving = q.serving[:0]
	for _, l := range q.lanes {
		if l.stuck == nil || !l.stuck() {
			q.serving = append(q.serving, l)
		}
	}
	if len(q.serving) == 0 {
		return
	}
	now := q.clock.Now()
	for _, l := range q.serving {
		l.takeBackPatient(now)
		l.next = l.inTime.Front()
	}
	for w := q.takeNext(oldest); w != nil; w = q.takeNext(oldest) {
		if q.lateness.tooLate(w, now) {
			w.list.Remove(w.position)
			w.list, w.position = &w.Lane.late, w.Lane.late.PushFront(w)
		} else {
			q.offer(w)
		}
	}
	for _, l := range q.serving {
		l.next = l.late.Front()
	}
	for w := q.takeNext(newest); w != nil; w = q.takeNext(newest) {
		q.offer(w)
	}
}

func oldest(a, b *Waiter) bool { return a.number < b.number }
func newest(a, b *Waiter) bool { return a.number > b.number }

// takeNext returns the first of the waiters that the lanes being served are at, or nil.
func (q *Queue) takeNext(before func(a, b *Waiter) bool) (first *Waiter) {
	for _, l := range q.serving {
		if l.next != nil && (first == nil || before(l.next.Value.(*Waiter), first)) {
			first = l.next.Value.(*Waiter)
		}
	}
	if first != nil {
		first.Lane.next = first.position.Next()
	}
	return first
}

func (q *Queue) offer(w *Waiter) {
	switch {
	case w.Place():
		q.remove(w)
		close(w.served)
	case !w.Choosy: // there is no room for the rest of its lane either
		q.serving = without(q.serving, w.Lane)
	}
}

// remove needs q.mu.
func (q *Queue) remove(w *Waiter) {
	w.list.Remove(w.position)
	w.list = nil
	q.length.Add(-1)
	q.crowded.Store(!q.anyMember.empty())
	if w.Lane.empty() {
		q.lanes = without(q.lanes, w.Lane)
	}
}

// takeBackPatient gives late waiters that have outstayed the others their place again.
func (l *Lane) takeBackPatient(now time.Duration) {
	for last := l.late.Back(); last != nil && last.Value.(*Waiter).outstayed(now); last = l.late.Back() {
		w, after := l.late.Remove(last).(*Waiter), l.inTime.Front()
		for after != nil && oldest(after.Value.(*Waiter), w) {
			after = after.Next()
		}
		if w.list = &l.inTime; after == nil {
			w.position = l.inTime.PushBack(w)
		} else {
			w.position = l.inTime.InsertBefore(w, after)
		}
	}
}

func (l *Lane) empty() bool { return l.inTime.Len()+l.late.Len() == 0 }

func without(lanes []*Lane, l *Lane) []*Lane {
	return slices.DeleteFunc(lanes, func(other *Lane) bool { return other == l })
}
