package upstream

import (
	"math"
	"time"
)

const (
	peakDecay = float64(10 * time.Second)
	// Differences below leastCost are noise, and idle members must tie somewhere.
	leastCost = float64(50 * time.Microsecond)
)

// peak is a member's latency for PeakEWMA: it jumps to each slower answer and
// decays in between, so a member that is avoided gets tried again in time.
type peak struct {
	// fades is when the cost will have decayed to a nanosecond. That one word
	// stands for both the last peak and its time, and a new peak only raises it.
	fades stamp
	// waitingSince is when the oldest attempt since the last answer was sent.
	waitingSince stamp
}

// cost is in nanoseconds. It rises while an attempt waits, so a member that has
// stalled is avoided before anything comes back from it.
func (p *peak) cost(now time.Duration, busy bool) float64 {
	cost := max(math.Exp(float64(p.fades.get()-now)/peakDecay), leastCost)
	if since := p.waitingSince.get(); busy && since != 0 {
		return max(cost, float64(now-since))
	}
	return cost
}

func (p *peak) sent(now time.Duration) {
	if p.waitingSince.get() == 0 {
		p.waitingSince.set(now)
	}
}

func (p *peak) withdraw(sent time.Duration) { p.waitingSince.CompareAndSwap(int64(sent), 0) }

func (p *peak) observe(latency float64, now time.Duration) {
	if latency > leastCost {
		p.fades.raise(now + time.Duration(peakDecay*math.Log(latency)))
	}
}

// fail counts a failure as ten typical answers, and doubles that for each one
// after it, or a member that fails at once would look the fastest of all.
func (p *peak) fail(typical, now time.Duration) {
	penalty := 10 * float64(max(typical, time.Millisecond))
	p.observe(min(max(penalty, 2*p.cost(now, false)), 100*penalty), now)
}

func (p *peak) reset() {
	p.fades.set(0)
	p.waitingSince.set(0)
}
