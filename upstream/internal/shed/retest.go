package shed

import (
	"math"
	"time"
)

// A retest finds out whether an old limit is still needed, which bounds the harm of one that is
// wrong but steady. To lift a limit that is right would lose all work for some seconds. So the retest
// halves it for a moment: behind a queue, answers then come sooner.
type retest struct {
	before, during mean    // of the attempts' times
	places         float64 // to go back to; 0 until the limit is halved
	failedBefore   bool
}

// The steps of a retest, in timeouts since the last one. It ends early once the result is clear.
const retestPrepares, retestStarts, retestEnds = 18, 28, 32

// Work that is all waiting takes half the time under half the limit. This allows for work that
// mostly runs, and for chance.
const quickerBehindQueue = 0.9

type mean struct{ sum, count float64 }

func (m *mean) add(x float64) { m.sum, m.count = m.sum+x, m.count+1 }

func (t *retest) quicker(factor float64) bool {
	return t.during.sum*t.before.count < min(factor, quickerBehindQueue)*t.before.sum*t.during.count
}

// retesting records the time of an attempt, and reports whether the retest has charge of the limit.
func (l *limit) retesting(took time.Duration, r reading) bool {
	t, age := &l.retest, l.since(l.testedAt, r.now)
	switch {
	case age < retestPrepares:
	case age < retestStarts:
		t.before.add(took.Seconds())
	case t.places == 0:
		t.places, l.places = max(l.places, 1), max(l.places, 1)/2
	case age < retestEnds && !t.quicker(1/(1+1.5/math.Sqrt(t.during.count))): // by two standard errors
		t.during.add(took.Seconds())
	default:
		// A gateway can fail by chance, and its stop would then cost critical work at all of them.
		failed := !t.quicker(quickerBehindQueue)
		l.on = !failed || r.protects && !t.failedBefore
		// The time of the next does not depend on this one's end, since gateways must halve together.
		l.places, *t = t.places, retest{failedBefore: failed}
		l.testedAt = max(l.testedAt+retestEnds*l.timeout, r.now-l.timeout)
		return true
	}
	return t.places != 0
}
