package shed

import "time"

// usual is a group's traffic while it is not overloaded. It leaves out answers that come at once,
// such as cache hits.
type usual struct {
	rate    float64 // of attempts, each second
	open    float64
	latency time.Duration
	covers  time.Duration // how much history these are the mean of
}

// learn adds what has happened in the time since the last call. It averages over 30 units, where
// the unit is a second, or longer for slow work.
func (u *usual) learn(gap, unit time.Duration, attempts, open float64, latency time.Duration) {
	gap = min(gap, unit)
	u.covers = min(u.covers+gap, 30*unit)
	if u.covers > 4*time.Second {
		open = min(open, 2*u.open+1) // the start of an overload is not usual
	}
	share := float64(gap) / float64(u.covers)
	u.open += (open - u.open) * share
	u.latency += time.Duration(float64(latency-u.latency) * share)
	u.rate += attempts/u.covers.Seconds() - u.rate*share
}
