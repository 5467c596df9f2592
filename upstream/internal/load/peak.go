package load

import (
	"math"
	"time"
)

const (
	// The peak falls by a factor of e in this time, so a member that was 20 times
	// slower than its peers is tried again within 30 s.
	peakDecay = 10 * time.Second

	// Differences below leastCost, about 65 µs, are noise, and idle members must
	// tie somewhere. It is in nanoseconds.
	leastCost = 1 << 16

	notWaiting = time.Duration(math.MaxInt64)
)

// peak is a member's latency for the peak EWMA policy. It jumps to each slower
// answer and decays in between, so a member that is avoided gets tried again.
type peak struct {
	// fadesAt is when the peak will have decayed to a nanosecond. That one word
	// stands for both the last peak and its time, and a new peak only raises it.
	fadesAt Stamp
	// The member's oldest waiting attempt is normally its first unanswered one. If
	// that one ends without an answer, this is notWaiting until the next is sent.
	waitResumedAt Stamp
}

// decayed returns the peak in nanoseconds.
func (p *peak) decayed(now time.Duration) float64 {
	return max(roughExp2(float64(max(p.fadesAt.Get()-now, 0))*(math.Log2E/float64(peakDecay))), leastCost)
}

func (p *peak) raise(nanoseconds float64, now time.Duration) {
	if nanoseconds > leastCost {
		p.fadesAt.raise(now + time.Duration(float64(peakDecay)*math.Ln2*roughLog2(nanoseconds)))
	}
}

// A float64's bits, read as a number, are its logarithm with straight lines between the powers of
// two. These two are exact inverses, so a peak reads as it was set. It then decays within 7% of the
// true curve, and two peaks keep their order.
const fractionBits, exponentBias = 52, 1023

func roughLog2(x float64) float64 {
	return float64(int64(math.Float64bits(x)))/(1<<fractionBits) - exponentBias
}

func roughExp2(x float64) float64 {
	return math.Float64frombits(uint64(int64((x + exponentBias) * (1 << fractionBits))))
}

func (p *peak) resumeWait(now time.Duration) {
	if p.waitResumedAt.Get() == notWaiting {
		p.waitResumedAt.Set(now)
	}
}

// waitingSince returns when the oldest attempt that is known to wait was sent.
func (m *Meter) waitingSince() time.Duration {
	if since, count := m.Unanswered(); count > 0 {
		return max(since, m.peak.waitResumedAt.Get())
	}
	return notWaiting
}

// stopPeakWait keeps an attempt that has ended from raising the cost further.
func (m *Meter) stopPeakWait(sentAt time.Duration) {
	if sentAt-countMask <= m.waitingSince() {
		m.peak.waitResumedAt.Set(notWaiting)
	}
}

// Peak returns the peak latency in nanoseconds, for a member with the given load. It rises
// while an attempt waits, so a stalled member is avoided before anything comes back.
func (m *Meter) Peak(inFlight int, now time.Duration) float64 {
	peak := m.peak.decayed(now)
	if inFlight > 0 {
		peak = max(peak, float64(now-m.waitingSince()))
	}
	return peak
}

// RaisePeak records that a wait has lasted until now.
func (m *Meter) RaisePeak(w Wait, now time.Duration) { m.peak.raise(float64(now-w.SentAt), now) }

// Penalize counts a failure as ten typical answers, and doubles that for each
// further failure, up to a thousand. Without it, a member that fails at once
// would look the fastest of all.
func (m *Meter) Penalize(typical, now time.Duration) {
	penalty := 10 * float64(max(typical, time.Millisecond))
	m.peak.raise(min(max(penalty, 2*m.peak.decayed(now)), 100*penalty), now)
}
