package snowflake

import (
	"fmt"
	"time"
)

// longestSleep is how soon a sleeper notices Close, or a clock that was put right.
const longestSleep = 100 * time.Millisecond

// A delay records how one call has waited so far.
type delay struct {
	slept    bool
	rollback time.Duration // the part of its sleep that a rollback caused
}

// await sleeps until tick should be usable, and returns the time by then.
func (g *Generator) await(tick, last uint64, grant *grant, d *delay) (time.Duration, error) {
	// The caller's reading is older than last. If it was paused in between, other
	// goroutines have moved on, and that is no rollback: read the clock again.
	now := g.clock.now()
	if tick > g.cfg.Layout.lastTick() {
		return now, g.outOfRange(ErrTimeExhausted, now)
	}
	wait := min(g.until(tick, now), longestSleep)
	if wait <= 0 {
		return now, nil
	}
	seen := max(g.tickOf(last), grant.floor)
	if behind := g.until(seen, now); behind > 0 {
		if g.counters.recoversAt.CompareAndSwap(0, seen+1) {
			g.reportRollback(behind)
		}
		if behind > g.cfg.MaxWait {
			return now, fmt.Errorf("%w: it is %v behind, and MaxWait is %v", ErrClockBackwards, behind, g.cfg.MaxWait)
		}
		if d.rollback > g.cfg.MaxWait {
			return now, fmt.Errorf("%w: it is still %v behind after waiting %v", ErrClockBackwards, behind, d.rollback)
		}
		d.rollback += min(behind, wait)
	}
	if d.slept {
		time.Sleep(wait)
	} else {
		d.slept = true
		g.counters.waits.Add(1)
		g.sleep(wait)
	}
	return g.clock.now(), nil
}

// until returns how long it is from now until tick may be used.
func (g *Generator) until(tick uint64, now time.Duration) time.Duration {
	l := g.cfg.Layout
	return l.timeOf(tick).Add(-g.cfg.Borrow).Sub(l.Epoch.Add(now))
}

// sleep wakes one of its callers punctually. On Linux an idle Go process rounds
// short timers up to a millisecond, which would skip ticks of that length. A nap
// is precise but holds a thread, so the other callers use timers. Without naps,
// BenchmarkFormat is about 15% slower.
func (g *Generator) sleep(d time.Duration) {
	if d > time.Millisecond || !g.napping.CompareAndSwap(false, true) {
		time.Sleep(d)
		return
	}
	nap(d)
	g.napping.Store(false)
}

// syncClock reads the clock at the start of a tick, and notes rollbacks beginning
// and ending.
func (g *Generator) syncClock() time.Duration {
	recoversAt := g.counters.recoversAt.Load()
	now, steppedBack := g.clock.sync()
	if recoversAt != 0 && g.latestTickAt(now) >= recoversAt {
		g.counters.recoversAt.CompareAndSwap(recoversAt, 0)
	}
	if steppedBack > 0 {
		g.reportRollback(steppedBack)
	}
	return now
}

func (g *Generator) reportRollback(by time.Duration) {
	g.counters.rollbacks.Add(1)
	if g.cfg.OnRollback != nil {
		g.cfg.OnRollback(by)
	}
}
