package upstream

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/checked"
	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/load"
)

// A checker runs the active checks. Each member has its own schedule, so a slow
// probe delays no other member while there is concurrency to spare.
type checker[T any] struct {
	cfg   Check[T]
	clock *load.Clock
	wake  chan struct{}

	lastFailure atomic.Pointer[error] // of a required check, as the error for Acquire

	mu  sync.Mutex
	due []dueCheck[T] // soonest first; guarded by mu
}

type dueCheck[T any] struct {
	node *Node[T]
	at   time.Duration
}

func (c *checker[T]) init(cfg Check[T], clock *load.Clock) {
	c.cfg, c.clock, c.wake = cfg, clock, make(chan struct{}, 1)
}

// add puts new members ahead of every check that is waiting.
func (c *checker[T]) add(nodes []*Node[T]) {
	if c.cfg.Probe == nil {
		return
	}
	for _, n := range nodes {
		c.schedule(n, 0)
	}
}

// hasten does the same for members that already have a check waiting. One whose check
// is running keeps its schedule.
func (c *checker[T]) hasten(nodes []*Node[T]) {
	for _, n := range nodes {
		c.mu.Lock()
		had := len(c.due)
		c.due = slices.DeleteFunc(c.due, func(d dueCheck[T]) bool { return d.node == n })
		waiting := len(c.due) < had
		c.mu.Unlock()
		if waiting {
			c.schedule(n, 0)
		}
	}
}

func (c *checker[T]) schedule(n *Node[T], at time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Searching for the next nanosecond puts it after others with the same time.
	i, _ := slices.BinarySearchFunc(c.due, at+1, func(d dueCheck[T], at time.Duration) int { return cmp.Compare(d.at, at) })
	c.due = slices.Insert(c.due, i, dueCheck[T]{n, at})
	pause.Wake(c.wake)
}

// run checks the members until ctx ends, and then waits for the running probes.
func (c *checker[T]) run(ctx context.Context, report func(*Node[T], error)) {
	var probes sync.WaitGroup
	defer probes.Wait()
	running := make(chan struct{}, c.cfg.Concurrency)
	for {
		running <- struct{}{} // when ctx ends the probes end too, so this cannot block for ever
		n := c.next(ctx)
		if n == nil {
			return
		}
		probes.Go(func() {
			defer func() { <-running }()
			c.check(n, report)
		})
	}
}

// next waits until a member is due. It returns nil when ctx ends.
func (c *checker[T]) next(ctx context.Context) *Node[T] {
	for ctx.Err() == nil {
		n, timer := c.takeDue()
		if n != nil {
			return n
		}
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-timer:
		}
	}
	return nil
}

// takeDue returns a member that is due, or else a timer for the soonest, if any.
func (c *checker[T]) takeDue() (*Node[T], <-chan time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.due) == 0 {
		return nil, nil
	}
	soonest := c.due[0]
	if wait := soonest.at - c.clock.Now(); wait > 0 {
		return nil, time.After(wait)
	}
	c.due[0] = dueCheck[T]{} // so that a removed member can be freed
	c.due = c.due[1:]
	return soonest.node, nil
}

// check probes a member and schedules its next check, unless it has been removed.
func (c *checker[T]) check(n *Node[T], report func(*Node[T], error)) {
	if n.ctx.Err() != nil {
		return
	}
	// The jitter spreads out the checks of members that were added together.
	next := c.clock.Now() + time.Duration(float64(c.cfg.Interval)*(0.9+rand.Float64()/5))
	ctx, cancel := context.WithTimeout(n.ctx, c.cfg.Timeout)
	defer cancel()
	err := c.cfg.Probe(checked.With(ctx, n.id), n.Value())
	if n.ctx.Err() != nil {
		return
	}
	if !exhausted.Is(err) { // our own lack of sockets says nothing about the member
		report(n, redact.Error(err))
	}
	c.schedule(n, next)
}
