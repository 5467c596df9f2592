package upstream

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A queue holds the requests that found every fit member full, oldest first.
type queue[T any] struct {
	limit   int                           // 0 is none
	length  atomic.Int64                  // written under mu; read without it, so an empty queue costs no lock
	lost    atomic.Uint64                 // requests that were refused or gave up
	tooLate func(deadline time.Time) bool // for the oldest waiter; the newest then go first
	mu      sync.Mutex
	waiters list.List // of *waiter[T]; guarded by mu
}

type waiter[T any] struct {
	request  request[T]
	deadline time.Time     // zero if it has none
	served   chan struct{} // closed once lease and err are set
	lease    Lease[T]
	err      error
}

// A placer gives a request a lease, or an error such as ErrFull.
type placer[T any] func(*request[T]) (Lease[T], error)

func (q *queue[T]) empty() bool { return q.length.Load() == 0 }

// wait queues a request until it is served or ctx ends. Past the limit it returns ErrFull.
func (q *queue[T]) wait(ctx context.Context, r request[T], place placer[T]) (Lease[T], error) {
	w := &waiter[T]{request: r, served: make(chan struct{})}
	w.deadline, _ = ctx.Deadline()
	q.mu.Lock()
	position := q.waiters.PushBack(w)
	q.length.Add(1)
	q.serveLocked(place) // a lease may have ended before length was raised
	if q.limit > 0 && q.waiters.Len() > q.limit && q.waiters.Back() == position {
		q.remove(position)
		q.lost.Add(1)
		q.mu.Unlock()
		return Lease[T]{}, ErrFull
	}
	q.mu.Unlock()

	select {
	case <-w.served:
		return w.lease, w.err
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-w.served:
		return w.lease, w.err
	default:
		q.remove(position)
		q.lost.Add(1)
		return Lease[T]{}, ctx.Err()
	}
}

// serve gives leases to the waiters that there is room for.
func (q *queue[T]) serve(place placer[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.serveLocked(place)
}

// serveThen places a new request, after those that came earlier.
func (q *queue[T]) serveThen(r request[T], place placer[T]) (Lease[T], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.serveLocked(place)
	return place(&r)
}

func (q *queue[T]) serveLocked(place placer[T]) {
	position, step := q.waiters.Front(), (*list.Element).Next
	if position != nil && q.tooLate(position.Value.(*waiter[T]).deadline) {
		position, step = q.waiters.Back(), (*list.Element).Prev
	}
	for position != nil {
		w, next := position.Value.(*waiter[T]), step(position)
		lease, err := place(&w.request)
		switch {
		case !errors.Is(err, ErrFull):
			w.lease, w.err = lease, err
			q.remove(position)
			close(w.served)
		case w.request.past == nil && !w.request.pinned:
			return // it would have taken any member, so there is none for the rest
		}
		position = next
	}
}

// remove needs q.mu.
func (q *queue[T]) remove(position *list.Element) {
	q.waiters.Remove(position)
	q.length.Add(-1)
}
