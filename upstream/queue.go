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
	limit   int           // 0 is none
	length  atomic.Int64  // written under mu; read without it, so an empty queue costs no lock
	lost    atomic.Uint64 // requests that were refused or gave up
	tooLate func(deadline time.Time) bool

	mu      sync.Mutex // guards the lists, which hold *waiter[T]
	waiters list.List
	late    list.List // set aside by tooLate, and served after the others, newest first
}

type waiter[T any] struct {
	request  request[T]
	deadline time.Time  // zero if it has none
	list     *list.List // nil once it has left the queue
	position *list.Element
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
	w.list, w.position = &q.waiters, q.waiters.PushBack(w)
	q.length.Add(1)
	q.serveLocked(place) // a lease may have ended before length was raised
	if q.limit > 0 && q.length.Load() > int64(q.limit) && w.list != nil {
		q.remove(w)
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
		q.remove(w)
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
	if q.serveList(&q.waiters, place) {
		q.serveList(&q.late, place)
	}
}

// serveList reports whether there may be room left. It needs q.mu.
func (q *queue[T]) serveList(l *list.List, place placer[T]) (mayHaveRoom bool) {
	for next := l.Front(); next != nil; {
		w := next.Value.(*waiter[T])
		next = next.Next()
		if l != &q.late && q.tooLate(w.deadline) {
			l.Remove(w.position)
			w.list, w.position = &q.late, q.late.PushFront(w)
			continue
		}
		lease, err := place(&w.request)
		switch {
		case !errors.Is(err, ErrFull):
			w.lease, w.err = lease, err
			q.remove(w)
			close(w.served)
		case w.request.past == nil && !w.request.pinned:
			return false // it would have taken any member, so there is none for the rest
		}
	}
	return true
}

// remove needs q.mu.
func (q *queue[T]) remove(w *waiter[T]) {
	w.list.Remove(w.position)
	w.list = nil
	q.length.Add(-1)
}
