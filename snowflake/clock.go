package snowflake

import (
	"sync/atomic"
	"time"
)

// A clock tells the time since a layout's epoch.
//
// The system's clock is read as monotonic time plus an offset. That is one clock
// read where time.Now makes two, and a wall clock that steps back cannot move it.
type clock struct {
	epoch  time.Time
	custom func() time.Time // nil for the system's clock

	base   time.Time
	offset atomic.Int64 // a time.Duration from epoch to base; only grows
	lead   atomic.Int64 // how far the wall clock was behind when last reported
}

// A smaller difference between the wall and monotonic clocks is not a step.
const (
	forwardStep  = 10 * time.Microsecond
	backwardStep = 10 * time.Millisecond
)

func (c *clock) init(epoch time.Time, custom func() time.Time) {
	c.epoch, c.custom, c.base = epoch, custom, time.Now()
	c.offset.Store(int64(c.base.Sub(epoch)))
}

func (c *clock) now() time.Duration {
	if c.custom != nil {
		return c.custom().Sub(c.epoch)
	}
	return time.Since(c.base) + time.Duration(c.offset.Load())
}

// before is now() < t for the system's clock, in a form that the compiler inlines.
func (c *clock) before(t time.Duration) bool {
	return time.Since(c.base) < t-time.Duration(c.offset.Load())
}

// sync is now, after catching up with a wall clock that has stepped forward or
// run on through a suspend. It also says how far the wall clock has stepped back
// since the last call.
func (c *clock) sync() (now, steppedBack time.Duration) {
	if c.custom != nil {
		return c.now(), 0
	}
	now, lead := c.compare()
	reported := c.lead.Load()
	if (lead - time.Duration(reported)).Abs() < backwardStep {
		return now, 0
	}
	// A thread paused between the two halves of time.Now sees a false lead.
	now, again := c.compare()
	lead = min(lead, again)
	if step := lead - time.Duration(reported); step.Abs() >= backwardStep && c.lead.CompareAndSwap(reported, int64(lead)) {
		return now, max(step, 0)
	}
	return now, 0
}

// compare returns the time, and how far the wall clock is behind it.
func (c *clock) compare() (now, lead time.Duration) {
	offset := c.offset.Load()
	t := time.Now()
	wall, elapsed := t.Sub(c.epoch), t.Sub(c.base)
	now = elapsed + time.Duration(offset)
	if wall-now > forwardStep && c.offset.CompareAndSwap(offset, int64(wall-elapsed)) {
		return wall, 0
	}
	return now, max(now-wall, 0)
}
