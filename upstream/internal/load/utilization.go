package load

// Utilizations is what a group knows of how much of their capacity its members use.
//
// A utilization is an average over seconds, so it does not rise with each pick as a queue does.
// If the lowest won, every caller would flood one member until its next figure. So it divides
// the member's weight instead.
type Utilizations struct{ reports Reports }

const (
	// This is added to each figure, so that 1% against 3% is not taken for three times the load.
	// It also makes a share change by less than the figure does, so a swing between members dies out.
	leastUtilization = 0.05
	// A figure counts as within believedRatio of the mean, either way. So one member may get this
	// many times fewer picks than another, and its report must last that much longer.
	widestRatio = believedRatio * believedRatio
)

// InUse reports whether the members' latest figure was a utilization.
func (u *Utilizations) InUse() bool { return u.reports.inUse.Load() }

// Stop is for a group whose members have begun to report counts.
func (u *Utilizations) Stop() {
	if u.InUse() {
		u.reports.inUse.Store(false)
	}
}

// Hear records a utilization, which must not be negative or NaN. 1 means full.
func (u *Utilizations) Hear(r *Report, utilization float64) {
	mean, _ := u.reports.loadMeans()
	if mean == 0 {
		mean = float32(min(utilization, 1) + leastUtilization)
	}
	value := float32(min(utilization+leastUtilization, float64(believedRatio*mean)))
	u.reports.storeMeans(moveMean(mean, value), 0)
	u.reports.set(r, value)
	r.markHeard()
}

// AssumeBusy is as [Reports.AssumeBusy].
func (u *Utilizations) AssumeBusy(r *Report) {
	mean, _ := u.reports.loadMeans()
	u.reports.raise(r, failedRatio*mean)
}

// Shares reads utilizations for one pick.
type Shares struct{ estimator Estimator }

// NextPick counts a pick among so many members.
func (u *Utilizations) NextPick(members int) Shares {
	return Shares{u.reports.NextPick(widestRatio * members)}
}

// Of returns the part of its weight that a member keeps. That is at most 1, and a quarter at the mean.
func (s Shares) Of(r *Report) float32 {
	lowest, value := s.estimator.mean/believedRatio, s.estimator.Others(r)
	if lowest == 0 || value <= lowest {
		return 1
	}
	return max(lowest/value, 1.0/widestRatio)
}
