package upstream

import (
	"math"
	"time"
)

const (
	peakDecay = 10 * time.Second
	// Differences below leastCost, about 60 µs, are noise, and idle members must
	// tie somewhere. It is e to the power leastLog, in nanoseconds.
	leastLog  = 11
	leastCost = 59874
)

// peak is a member's latency for PeakEWMA: it jumps to each slower answer and
// decays in between, so a member that is avoided gets tried again in time.
type peak struct {
	// fades is when the cost will have decayed to a nanosecond. That one word
	// stands for both the last peak and its time, and a new peak only raises it.
	fades stamp
	// The member's oldest waiting attempt is normally the first of its silence.
	// If that one is given up, the wait restarts with the next that is sent.
	restart stamp
}

const nextSent = time.Duration(math.MaxInt64)

// decayed is in nanoseconds.
func (p *peak) decayed(now time.Duration) float64 {
	if left := p.fades.get() - now; left > leastLog*peakDecay {
		return math.Exp(float64(left) / float64(peakDecay))
	}
	return leastCost
}

// waitingSince returns a time in the future if no attempt is known to be waiting.
func (m *meter) waitingSince() time.Duration {
	if since, count := split(m.silence.run.Load()); count > 0 {
		return max(since, m.peak.restart.get())
	}
	return nextSent
}

// cost rises while an attempt waits, so a member that has stalled is avoided
// before anything comes back from it.
func (m *meter) cost(now time.Duration) float64 {
	inFlight, cost := m.inFlight(), m.peak.decayed(now)
	if inFlight > 0 {
		cost = max(cost, float64(now-m.waitingSince()))
	}
	return cost * float64(inFlight+1)
}

func (p *peak) sent(now time.Duration) {
	if p.restart.get() == nextSent {
		p.restart.set(now)
	}
}

// giveUp stops the wait for the attempt that was sent at the given time.
func (m *meter) giveUp(sent time.Duration) {
	if sent-countMask <= m.waitingSince() {
		m.peak.restart.set(nextSent)
	}
}

func (p *peak) observe(latency float64, now time.Duration) {
	if latency > leastCost {
		p.fades.raise(now + time.Duration(float64(peakDecay)*math.Log(latency)))
	}
}

// fail counts a failure as ten typical answers, and doubles that for each one
// after it, or a member that fails at once would look the fastest of all.
func (p *peak) fail(typical, now time.Duration) {
	penalty := 10 * float64(max(typical, time.Millisecond))
	p.observe(min(max(penalty, 2*p.decayed(now)), 100*penalty), now)
}
