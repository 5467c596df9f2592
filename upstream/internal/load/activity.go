package load

import "time"

// An Activity says when a member has had some kind of attempts. The zero Activity has had none.
type Activity struct{ latest, since Stamp }

const (
	// IdleAfter ends a spell of attempts. It is no longer than a session waits for a member that has paused.
	IdleAfter = 2 * time.Second
	// activityInterval is the least time between two writes, and so how exact the times are.
	activityInterval = 250 * time.Millisecond
)

// Note records an attempt.
func (a *Activity) Note(now time.Duration) {
	if latest := a.latest.Get(); now-latest >= activityInterval {
		if a.latest.Set(now); latest == 0 || now-latest >= IdleAfter {
			a.since.Set(now)
		}
	}
}

// Within reports whether there was an attempt in the period before now.
func (a *Activity) Within(period, now time.Duration) bool {
	latest := a.latest.Get()
	return latest != 0 && now-latest < period
}

// Since returns when the latest spell of attempts began.
func (a *Activity) Since() time.Duration { return a.since.Get() }
