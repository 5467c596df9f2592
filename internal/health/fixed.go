package health

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// The fixed limits, Config.Failures and Config.FailureRate, judge a member alone.

const (
	rateWindow = 30 * time.Second
	// With fewer attempts, a rate is too rough to act on.
	leastRateAttempts = 20
)

type fixedCounts struct {
	successes uint64 // the member's count at its latest failure
	inARow    int

	// The window opens with a failure.
	windowEnd       time.Duration
	windowFailures  int
	successesBefore uint64
}

// add counts a failure.
func (c *fixedCounts) add(successes uint64, now time.Duration) {
	if successes != c.successes {
		c.successes, c.inARow = successes, 0
	}
	if now >= c.windowEnd {
		c.windowEnd, c.windowFailures, c.successesBefore = now+rateWindow, 0, successes
	}
	c.inARow++
	c.windowFailures++
}

// exceeded returns the reason to eject the member, or "".
func (c *fixedCounts) exceeded(cfg Config) string {
	if c.inARow >= cfg.Failures {
		return fmt.Sprintf("%d failures in a row", c.inARow)
	}
	// The failures must pass the rate by two standard deviations, so that a member
	// well under it is not ejected for an unlucky start.
	attempts := c.windowFailures + int(c.successes-c.successesBefore)
	expected := float64(attempts) * cfg.FailureRate
	if attempts >= leastRateAttempts && float64(c.windowFailures) > expected+2*math.Sqrt(expected*(1-cfg.FailureRate)) {
		return fmt.Sprintf("%d of %d attempts failed", c.windowFailures, attempts)
	}
	return ""
}

// capped causes may eject only half of the members. They can be the work's
// fault, or overload, and the rest would then be worse off.
func (c cause) capped() bool { return c == failing || c == silent }

func (m *Member) usesRoom() bool { return m.ejection.cause.capped() && !m.draining }

// room returns how many more members the cap allows to be ejected.
func (t *Tracker) room() int {
	var serving, out int
	for _, m := range t.members {
		if !m.draining {
			serving++
		}
		if m.usesRoom() {
			out++
		}
	}
	return serving/2 - out
}

// HasRoom reports whether another member may be ejected for failures or silence.
func (t *Tracker) HasRoom() bool { return !t.cfg.Disabled && t.room() > 0 }

// applyCap readmits the members that a shorter list has no room for.
func (t *Tracker) applyCap(now time.Duration) {
	for range -t.room() {
		oldest := t.ejected[slices.IndexFunc(t.ejected, (*Member).usesRoom)]
		t.readmit(oldest, "more than half of the members were ejected", now)
	}
}
