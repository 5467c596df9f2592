// Package healthcheck runs a group's active checks. What a result means is for package monitor.
package healthcheck

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/checked"
	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

// Config has the fields of upstream.Check that say when to ask.
type Config struct {
	Probe             func(context.Context, *member.Node) error // nil turns checks off
	Interval, Timeout time.Duration
	Concurrency       int
}

// A Checker gives each member its own schedule, so a slow probe delays no other
// member while there is concurrency to spare.
type Checker struct {
	cfg   Config
	clock *load.Clock
	wake  chan struct{}

	mu  sync.Mutex
	due []dueCheck // soonest first; guarded by mu
}

type dueCheck struct {
	node *member.Node
	at   time.Duration
}

// New returns a checker with no members.
func New(cfg Config, clock *load.Clock) *Checker {
	return &Checker{cfg: cfg, clock: clock, wake: make(chan struct{}, 1)}
}

// Add puts new members ahead of every check that is waiting.
func (c *Checker) Add(nodes []*member.Node) {
	if c.cfg.Probe == nil {
		return
	}
	for _, n := range nodes {
		c.schedule(n, 0)
	}
}

// Hasten does the same for members that already have a check waiting. One whose check
// is running keeps its schedule.
func (c *Checker) Hasten(nodes []*member.Node) {
	for _, n := range nodes {
		c.mu.Lock()
		had := len(c.due)
		c.due = slices.DeleteFunc(c.due, func(d dueCheck) bool { return d.node == n })
		waiting := len(c.due) < had
		c.mu.Unlock()
		if waiting {
			c.schedule(n, 0)
		}
	}
}

func (c *Checker) schedule(n *member.Node, at time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Searching for the next nanosecond puts it after others with the same time.
	i, _ := slices.BinarySearchFunc(c.due, at+1, func(d dueCheck, at time.Duration) int { return cmp.Compare(d.at, at) })
	c.due = slices.Insert(c.due, i, dueCheck{n, at})
	pause.Wake(c.wake)
}

// Run checks the members until ctx ends, and then waits for the running probes.
func (c *Checker) Run(ctx context.Context, report func(*member.Node, error)) {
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
func (c *Checker) next(ctx context.Context) *member.Node {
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
func (c *Checker) takeDue() (*member.Node, <-chan time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.due) == 0 {
		return nil, nil
	}
	soonest := c.due[0]
	if wait := soonest.at - c.clock.Now(); wait > 0 {
		return nil, time.After(wait)
	}
	c.due[0] = dueCheck{} // so that a removed member can be freed
	c.due = c.due[1:]
	return soonest.node, nil
}

// check probes a member and schedules its next check, unless it has been removed.
func (c *Checker) check(n *member.Node, report func(*member.Node, error)) {
	if n.Context().Err() != nil {
		return
	}
	// The jitter spreads out the checks of members that were added together.
	next := c.clock.Now() + time.Duration(float64(c.cfg.Interval)*(0.9+rand.Float64()/5))
	ctx, cancel := context.WithTimeout(n.Context(), c.cfg.Timeout)
	defer cancel()
	err := c.cfg.Probe(checked.With(ctx, n.ID), n)
	if n.Context().Err() != nil {
		return
	}
	if !exhausted.Is(err) { // our own lack of sockets says nothing about the member
		report(n, redact.Error(err))
	}
	c.schedule(n, next)
}
