package load

import (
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
	_          cacheline.Pad
}

// Sample records an answer.
func (g *GroupLatency) Sample(sent, now time.Duration) {
	if now-g.sampledAt.Get() >= sampleInterval {
		g.sampledAt.Set(now)
		g.newestSent.raise(sent)
		g.average.average(now - sent)
	}
}

// Average returns a moving average of the time to answer, or 0 before any answer.
func (g *GroupLatency) Average() time.Duration { return g.average.Get() }

// Usual returns how long an answer from a member usually takes, or from the group if that is longer.
func (g *GroupLatency) Usual(m *Meter) time.Duration { return max(m.Latency(), g.Average()) }

// SilenceLimit is how far its peers may get ahead of a member before it counts as
// hung. Few answers of a healthy member take four times its average.
func (g *GroupLatency) SilenceLimit(m *Meter, least time.Duration) time.Duration {
	return max(least, 4*g.Usual(m))
}

// NewestAnswered returns the latest time at which an answered attempt was sent.
func (g *GroupLatency) NewestAnswered() time.Duration { return g.newestSent.Get() }

// LastAnswerAt returns when any member last answered.
func (g *GroupLatency) LastAnswerAt() time.Duration { return g.sampledAt.Get() }
