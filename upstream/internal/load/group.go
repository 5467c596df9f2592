package load

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/cacheline"
)

// sampleInterval is the least time between two writes to a word that every core
// reads. At 4,000 writes a second, the cache misses cost well under 1% of a core.
const sampleInterval = 250 * time.Microsecond

// A Clock gives a group its times. Call Start before any other method.
type Clock struct {
	start  time.Time
	_      cacheline.Pad
	coarse Stamp
	_      cacheline.Pad
}

// Start sets the clock to one second, so that 0 can mean "never".
func (c *Clock) Start() { c.start = time.Now().Add(-time.Second) }

// Now reads the system's monotonic clock.
func (c *Clock) Now() time.Duration { return time.Since(c.start) }

// Tick offers a recent result of Now to the readers of Coarse.
func (c *Clock) Tick(now time.Duration) {
	if now-c.coarse.Get() >= sampleInterval {
		c.coarse.Set(now)
	}
}

// Coarse returns the time of the latest Tick, to within 250 µs. It is much
// cheaper than Now.
func (c *Clock) Coarse() time.Duration { return c.coarse.Get() }

// GroupLatency says how the group as a whole is answering, from a sample of its
// answers.
type GroupLatency struct {
	sampledAt  Stamp
	newestSent Stamp // the latest time at which an answered attempt was sent
	average    Stamp
	samples    atomic.Uint64
	slowest    [2]slowest // of this period and the one before, in either order
	_          cacheline.Pad
}

// Sample records an answer.
func (g *GroupLatency) Sample(sent, now time.Duration) {
	g.Lasted(now-sent, now)
	if now-g.sampledAt.Get() >= sampleInterval {
		g.sampledAt.Set(now)
		g.newestSent.raise(sent)
		g.average.average(now - sent)
		g.samples.Add(1)
	}
}

// Average returns a moving average of the time to answer, or 0 before any answer.
func (g *GroupLatency) Average() time.Duration { return g.average.Get() }

// Usual returns how long an answer from a member usually takes, or from the group if that is longer.
func (g *GroupLatency) Usual(m *Meter) time.Duration { return max(m.Latency(), g.Average()) }

// SilenceLimit is how far its peers may get ahead of a member with this latency before it counts as
// hung. Few answers of a healthy member take four times its average.
func (g *GroupLatency) SilenceLimit(own, least time.Duration) time.Duration {
	return max(least, 4*max(own, g.Average()))
}

// NewestAnswered returns the latest time at which an answered attempt was sent.
func (g *GroupLatency) NewestAnswered() time.Duration { return g.newestSent.Get() }

// LastAnswerAt returns when any member last answered.
func (g *GroupLatency) LastAnswerAt() time.Duration { return g.sampledAt.Get() }

// Samples returns how many answers have been timed.
func (g *GroupLatency) Samples() uint64 { return g.samples.Load() }

// The longest wait is remembered for one to two periods. That covers work which comes every minute.
const slowestPeriod = time.Minute

// slowest is the longest wait of one period. Calls that race may lose a wait.
type slowest struct{ period, wait Stamp }

// Lasted records how long some work has rightly taken.
func (g *GroupLatency) Lasted(wait, now time.Duration) {
	period := now / slowestPeriod
	if s := &g.slowest[period%2]; s.period.Get() != period {
		s.wait.Set(wait)
		s.period.Set(period)
	} else {
		s.wait.raise(wait)
	}
}

// Slowest returns the longest that work has lately taken.
func (g *GroupLatency) Slowest(now time.Duration) (wait time.Duration) {
	for i := range g.slowest {
		if s := &g.slowest[i]; s.period.Get() >= now/slowestPeriod-1 {
			wait = max(wait, s.wait.Get())
		}
	}
	return wait
}
