package shed

import "time"

// openAttempts counts the attempts that hold a place. One that has outlasted the timeout by half
// holds none any more: its member hangs, or the network has lost it, and its caller may wait for ever.
type openAttempts struct {
	period   uint32 // the number of the latest, from 1
	periodAt time.Duration
	counts   [periods]int // by the period in which they were sent
}

// A period is a quarter of the timeout.
const periods, periodsPerTimeout = 6, 4

// count returns how many hold a place.
func (o *openAttempts) count(timeout, now time.Duration) (open int) {
	length := max(timeout/periodsPerTimeout, 1)
	for passed := 0; now-o.periodAt >= length; passed++ {
		if o.periodAt += length; passed == periods {
			o.periodAt = now
		}
		o.period++
		o.counts[o.period%periods] = 0
	}
	for _, n := range o.counts {
		open += n
	}
	return open
}

// add returns the period to give to remove.
func (o *openAttempts) add(timeout, now time.Duration) uint32 {
	o.count(timeout, now)
	o.counts[o.period%periods]++
	return o.period
}

func (o *openAttempts) remove(period uint32) {
	if o.period-period < periods {
		o.counts[period%periods]--
	}
}
