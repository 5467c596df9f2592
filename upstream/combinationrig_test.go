package upstream_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

// This file has the servers and callers of TestCombinations.

type fault int

const (
	works fault = iota
	fails
	refuses
	isBusy
	isSlow
	pauses
	hangs
)

func (w *world) setFault(id string, f fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.faults[id] != hangs {
		w.faults[id] = f
	}
	if f == pauses {
		w.running.Go(func() { time.Sleep(time.Second); w.setFault(id, works) })
	}
}

// faultOf takes a member's ID or value.
func (w *world) faultOf(value string) fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.faults[value[:1]]
}

// serve is what a member does with an attempt.
func (w *world) serve(ctx context.Context, value string) upstream.Outcome {
	for w.faultOf(value) == pauses {
		if !pause.For(ctx, 50*ms) {
			return upstream.Canceled
		}
	}
	b := map[fault]behaviour{
		works: quick, pauses: quick, fails: {ms, upstream.Failure}, refuses: {0, upstream.Unreachable}, isBusy: {ms, upstream.Busy},
		isSlow: {200 * ms, upstream.Success}, hangs: {time.Hour, upstream.Success},
	}[w.faultOf(value)]
	if !pause.For(ctx, b.after) {
		return upstream.Canceled
	}
	return b.outcome
}

// A caller has one piece of work.
type caller struct {
	w                         *world
	key                       rota.Key
	session                   *upstream.Session // may be nil
	repeatable, stream, hasty bool
	timeout                   time.Duration
	group                     *group // with its rules
	only                      string // the IDs that those allow; "" is all
	mayPause                  bool

	// These are guarded by w.mu.
	tried     string // the members' IDs
	waits     bool   // for a lease
	neglected int    // steps in a row in which it need not have
	rescuable bool   // its first attempt is open, and may be sent again
	sentAt    time.Time
}

func (c *caller) String() string {
	return fmt.Sprintf("a caller with the session %+v, limited to %q, that has tried %q", c.session, c.only, c.tried)
}

func (w *world) newCaller() *caller {
	r := w.random
	c := &caller{
		w: w, key: oneOf(r, rota.NoKey, rota.IntKey(r.Uint64N(50))), repeatable: r.IntN(2) == 0,
		stream: r.IntN(30) == 0, hasty: r.IntN(10) == 0, timeout: oneOf(r, 10*ms, 300*ms, time.Hour, time.Hour),
	}
	if r.IntN(3) == 0 {
		c.session = sessionOn(oneOf(r, "A", "B", "C", "D", "gone"), r.IntN(50))
	}
	c.group, c.mayPause = w.group, w.usesRetryFor
	if r.IntN(3) == 0 {
		own := rules{Criticality: r.IntN(3) - 1, MaxAttempts: oneOf(r, 0, 2, 5), RetryFor: oneOf(r, 0, 0, time.Second)}
		if c.only = oneOf(r, "", "A", "AB", "BCD"); c.only != "" {
			own.Only = func(m member) bool { return c.allows(m.ID) }
		}
		c.group, c.mayPause = w.With(own), c.mayPause || own.RetryFor != 0
	}
	return c
}

func (c *caller) allows(id string) bool { return c.only == "" || strings.Contains(c.only, id) }

func (c *caller) set(f func()) {
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	f()
}

// couldBeServed needs w.mu.
func (c *caller) couldBeServed(stats []upstream.Stats) bool {
	var free, full int
	for _, s := range stats {
		hasRoom := s.Idle != "full"
		switch own := c.session != nil && c.session.Member == s.ID; {
		case strings.Contains(c.tried, s.ID), !c.allows(s.ID):
		case c.mayPause && c.w.faults[s.ID] == refuses: // such callers take turns to dial it
			full++
		case own && s.State == upstream.Healthy && s.Priority == 0:
			return hasRoom
		case s.State == upstream.Healthy && hasRoom:
			free++
		case s.State == upstream.Healthy, own && s.LimitReason != "" && s.InFlight >= s.Limit, own && strings.Contains(s.Reason, "pending"):
			full++
		}
	}
	return free > 0 && (c.session == nil || full == 0) // a session waits for one member
}

// got accounts for the result of asking for a lease.
func (c *caller) got(l lease, err error) bool {
	c.set(func() {
		if c.waits = false; err == nil {
			assert.True(c.w.t, c.allows(l.Node().ID()) && (c.mayPause || !strings.Contains(c.tried, l.Node().ID())), "%v has got %s", c, l.Value())
			c.tried += l.Node().ID()
			c.w.open[l.Value()]++
			c.w.checkLimit(l)
		}
	})
	return err == nil
}

func (c *caller) release(l lease) { c.set(func() { c.w.open[l.Value()]-- }) }

func (c *caller) acquire(ctx context.Context) (lease, error) {
	switch {
	case c.session != nil:
		return c.group.AcquireSession(ctx, c.session)
	case c.hasty:
		return c.group.TryAcquire(c.key)
	default:
		return c.group.Acquire(ctx, c.key)
	}
}

func (c *caller) run() {
	ctx, cancel := context.WithTimeout(c.w.over, c.timeout)
	defer cancel()
	c.set(func() { c.w.callers[c], c.waits = true, true })
	defer c.set(func() { delete(c.w.callers, c) })
	for l, err := c.acquire(ctx); c.got(l, err); {
		outcome := c.attempt(ctx, l)
		if c.release(l); outcome != upstream.Unreachable && (!c.repeatable || outcome == upstream.Success || outcome == upstream.Canceled) {
			l.Done(outcome)
			return
		}
		c.set(func() { c.waits = true })
		if l, err = l.Retry(ctx, outcome); err != nil {
			l.Done(outcome)
		}
	}
}

// attempt leaves l open.
func (c *caller) attempt(ctx context.Context, l lease) upstream.Outcome {
	var duplicates sync.WaitGroup
	defer duplicates.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.repeatable {
		c.set(func() { c.rescuable, c.sentAt = len(c.tried) == 1, time.Now() })
		defer c.set(func() { c.rescuable = false })
		duplicates.Go(func() { c.duplicate(ctx, l, cancel) })
	}
	outcome := c.w.serve(ctx, l.Value())
	if outcome == upstream.Success && c.stream {
		l.Responded()
		pause.For(ctx, 300*ms)
	}
	return outcome
}

func (c *caller) duplicate(ctx context.Context, first lease, won func()) {
	second, _, err := first.Duplicate(ctx)
	if !c.got(second, err) {
		return
	}
	c.set(func() { c.rescuable = false })
	outcome := c.w.serve(ctx, second.Value())
	c.release(second)
	if second.Done(outcome); outcome == upstream.Success {
		won()
	}
}
