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
	clock *load.Clock
	wake  chan struct{}

	mu      sync.Mutex // guards the rest
	cfg     Config
	due     []dueCheck            // soonest first
	running map[*member.Node]bool // those whose probe is
}

type dueCheck struct {
	node *member.Node
	at   time.Duration
}

// New returns a checker with no members.
func New(cfg Config, clock *load.Clock) *Checker {
	return &Checker{cfg: cfg, clock: clock, wake: make(chan struct{}, 1), running: map[*member.Node]bool{}}
}

// Configure replaces the settings, for the checks that begin from now on. It takes the current list.
func (c *Checker) Configure(cfg Config, nodes []*member.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasOff := c.cfg.Probe == nil
	if c.cfg = cfg; cfg.Probe == nil {
		c.due = nil
	}
	latest := c.clock.Now() + cfg.Interval + cfg.Interval/10
	for i := range c.due {
		c.due[i].at = min(c.due[i].at, latest)
	}
	for _, n := range nodes {
		if wasOff && !c.running[n] {
			c.schedule(n, 0)
		}
	}
	pause.Wake(c.wake)
}

// Add puts new members ahead of every check that is waiting.
func (c *Checker) Add(nodes []*member.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range nodes {
		c.schedule(n, 0)
	}
}

// Hasten does the same for members that already have a check waiting. One whose check
// is running keeps its schedule.
func (c *Checker) Hasten(nodes []*member.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range nodes {
		if i := slices.IndexFunc(c.due, func(d dueCheck) bool { return d.node == n }); i >= 0 {
			c.due = slices.Delete(c.due, i, i+1)
			c.schedule(n, 0)
		}
	}
}

// schedule does nothing while checks are off, or for a member that has been removed. It needs c.mu.
func (c *Checker) schedule(n *member.Node, at time.Duration) {
	if c.cfg.Probe == nil || n.Context().Err() != nil {
		return
	}
	// Searching for the next nanosecond puts it after others with the same time.
	i, _ := slices.BinarySearchFunc(c.due, at+1, func(d dueCheck, at time.Duration) int { return cmp.Compare(d.at, at) })
	c.due = slices.Insert(c.due, i, dueCheck{n, at})
	pause.Wake(c.wake)
}

// Run checks the members until ctx ends, and then waits for the running probes.
func (c *Checker) Run(ctx context.Context, report func(*member.Node, error)) {
	var probes sync.WaitGroup
	defer probes.Wait()
	for ctx.Err() == nil {
		n, cfg, timer := c.takeDue()
		if n != nil {
			probes.Go(func() { c.check(n, cfg, report) })
			continue
		}
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-timer:
		}
	}
}

// takeDue returns a member whose probe may begin, or else a timer for the soonest, if any.
func (c *Checker) takeDue() (*member.Node, Config, <-chan time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.due) == 0 || len(c.running) >= c.cfg.Concurrency {
		return nil, c.cfg, nil
	}
	soonest := c.due[0]
	if wait := soonest.at - c.clock.Now(); wait > 0 {
		return nil, c.cfg, time.After(wait)
	}
	c.due[0] = dueCheck{} // so that a removed member can be freed
	c.due, c.running[soonest.node] = c.due[1:], true
	return soonest.node, c.cfg, nil
}

// check probes a member, unless it has been removed.
func (c *Checker) check(n *member.Node, cfg Config, report func(*member.Node, error)) {
	defer c.finish(n, c.clock.Now())
	if n.Context().Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(n.Context(), cfg.Timeout)
	defer cancel()
	// Our own lack of sockets says nothing about the member.
	if err := cfg.Probe(checked.With(ctx, n.ID), n); n.Context().Err() == nil && !exhausted.Is(err) {
		report(n, redact.Error(err))
	}
}

func (c *Checker) finish(n *member.Node, began time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, n)
	// The jitter spreads out the checks of members that were added together.
	c.schedule(n, began+time.Duration(float64(c.cfg.Interval)*(0.9+rand.Float64()/5)))
	pause.Wake(c.wake)
}
