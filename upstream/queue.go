package upstream

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// A queue holds the requests that found every fit member full, oldest first.
type queue[T any] struct {
	length  atomic.Int64 // so that nobody takes mu while it is empty
	mu      sync.Mutex
	waiters list.List // of *waiter[T]
}

type waiter[T any] struct {
	request request[T]
	served  chan struct{} // closed once lease and err are set
	lease   Lease[T]
	err     error
}

// wait queues a request until it is served or ctx ends.
func (g *Group[T]) wait(ctx context.Context, r request[T]) (Lease[T], error) {
	q, w := &g.queue, &waiter[T]{request: r, served: make(chan struct{})}
	q.mu.Lock()
	place := q.waiters.PushBack(w)
	q.length.Add(1)
	g.serveQueueLocked() // a lease may have ended before length was raised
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
		q.waiters.Remove(place)
		q.length.Add(-1)
		return Lease[T]{}, ctx.Err()
	}
}

// serveQueue is called after anything that may have made room.
func (g *Group[T]) serveQueue() {
	if g.queue.length.Load() > 0 {
		g.queue.mu.Lock()
		defer g.queue.mu.Unlock()
		g.serveQueueLocked()
	}
}

func (g *Group[T]) serveQueueLocked() {
	q := &g.queue
	for place := q.waiters.Front(); place != nil; {
		w, next := place.Value.(*waiter[T]), place.Next()
		lease, err := g.place(&w.request, g.now())
		switch {
		case !errors.Is(err, ErrFull):
			w.lease, w.err = lease, err
			q.waiters.Remove(place)
			q.length.Add(-1)
			close(w.served)
		case w.request.past == nil:
			return // it would have taken any member, so there is none for the rest
		}
		place = next
	}
}
