package upstream_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

// rescueTime returns a channel that gets how long it took until l was rescued, or 0 if that
// did not happen in a minute.
func (r rig) rescueTime(l lease) <-chan time.Duration {
	took, began := make(chan time.Duration, 1), time.Now()
	go func() {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
		defer cancel()
		if second, err := l.Rescue(ctx); err == nil {
			second.Done(upstream.Success)
			took <- time.Since(began)
		}
		close(took)
	}()
	return took
}

func TestHangIsFoundOnAMemberThatGetsNoPicks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cfg  config
		then func(rig) error
	}{
		"full":         {cfg: config{MaxInFlight: 1}},
		"least-loaded": {cfg: config{Policy: upstream.LeastLoaded}},
		"draining":     {then: func(r rig) error { return r.Drain("A") }},
		"removed":      {then: func(r rig) error { return r.Update(members("BCD")) }},
		"replaced":     {then: func(r rig) error { return r.Update(append(members("BCD"), member{ID: "A", Value: "A", Instance: "2"})) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := open(t, members("ABCD"), c.cfg)
				r.traffic(40, 10*ms, quick, nil)
				rescued := r.rescueTime(r.session(sessionOn("A", 1)))
				if c.then != nil {
					require.NoError(t, c.then(r))
				}
				r.traffic(100, 10*ms, quick, nil)
				assert.Empty(t, rescued, "a session waits for a member that may only have paused")
				r.traffic(200, 10*ms, quick, nil)
				assert.InDelta(t, 2*time.Second, <-rescued, float64(200*ms))
				assert.Zero(t, r.ejections())
			})
		})
	}
}

func TestHangIsFoundWhileItHoldsEveryCaller(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("AB"), config{})
		var rescued <-chan time.Duration
		for range 4 {
			rescued = r.rescueTime(r.on("A"))
			r.traffic(1, 10*ms, quick, nil)
		}
		assert.InDelta(t, 450*ms, <-rescued, float64(100*ms))
		time.Sleep(time.Minute)
	})
}

func TestSlowWorkUnderASmallLimitIsNoHang(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCD"), config{MaxInFlight: 1})
		for round := range 10 {
			l := r.acquire(rota.NoKey)
			rescued := r.rescueTime(l)
			r.traffic(150, 10*ms, quick, nil)
			l.Done(upstream.Success)
			assert.Equal(t, round == 0, len(rescued) == 1, "the first teaches how long work can take")
		}
		assert.Zero(t, r.ejections())
		time.Sleep(time.Minute)
	})
}

func TestBurstOfSlowWorkEjectsNobody(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCD"), config{MaxInFlight: 2})
		r.traffic(40, 10*ms, quick, nil)
		for _, id := range "AABBCC" {
			defer r.session(sessionOn(string(id), int(id))).Done(upstream.Success)
		}
		r.traffic(800, 10*ms, quick, nil)
		assert.Zero(t, r.ejections())
	})
}

func TestSessionsLeaveFullMembersThatHang(t *testing.T) {
	t.Parallel()
	for hung, within := range map[string]time.Duration{"A": 3 * time.Second, "AB": 11 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r, began := open(t, members("ABC"), config{MaxInFlight: 1}), time.Now()
			for _, id := range hung {
				r.session(sessionOn(string(id), 1))
			}
			var done sync.WaitGroup
			done.Go(func() { r.only("C").traffic(100, 200*ms, behaviour{}, nil) })
			l := r.session(sessionOn("A", 2))
			assert.NotEqual(t, "A", l.Value())
			assert.Less(t, time.Since(began), within)
			l.Done(upstream.Success)
			done.Wait()
			assert.EqualValues(t, 1, r.stat("A").Ejections, "it is not judged again by the same attempt")
		})
	}
}

func TestLoneSessionMovesAfterItsSecondRescue(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, s := open(t, members("AB"), config{}), sessionOn("A", 1)
		var done sync.WaitGroup
		done.Go(func() { r.only("B").traffic(500, 10*ms, quick, nil) })
		for _, moves := range []bool{false, true} {
			l := r.session(s)
			assert.NotZero(t, <-r.rescueTime(l))
			l.Done(upstream.Canceled)
			assert.Equal(t, moves, r.SessionMoves(s, "B"))
		}
		done.Wait()
	})
}

// closedLoop runs callers that each do one piece of work after another, and returns how many succeeded.
func (r rig) closedLoop(callers int, length time.Duration, hangs func(caller int, id string) bool) (served, stuck int64) {
	var all sync.WaitGroup
	var count, late atomic.Int64
	ctx, cancel := context.WithTimeout(r.t.Context(), length)
	defer cancel()
	for i := range callers {
		all.Go(func() {
			for ctx.Err() == nil {
				began := time.Now()
				_ = r.Do(ctx, rota.NoKey, func(ctx context.Context, id string) (upstream.Outcome, error) {
					if !pause.For(ctx, map[bool]time.Duration{true: time.Hour, false: 20 * ms}[hangs(i, id)]) {
						return upstream.Canceled, ctx.Err()
					}
					count.Add(1)
					return upstream.Success, nil
				})
				if time.Since(began) > length/2 {
					late.Add(1)
				}
			}
		})
	}
	all.Wait()
	return count.Load(), late.Load()
}

var rescuing = upstream.Hedge{Ratio: 0.05, Delay: time.Hour}

func TestWorkThatHangsEverywhereHoldsOnlyOnePlace(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("AB"), config{MaxInFlight: 1, Hedge: rescuing})
		served, _ := r.closedLoop(2, 10*time.Second, func(caller int, _ string) bool { return caller == 0 })
		assert.Greater(t, served, int64(490))
		assert.EqualValues(t, 1, r.Totals().Rescues)
	})
}

func TestRescueWaitsForRoomAndIsItselfRescued(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	for _, limit := range []int{0, 1, 2} {
		synctest.Test(t, func(t *testing.T) {
			r := open(t, members("ABCD"), config{MaxInFlight: limit, Hedge: rescuing})
			_, stuck := r.closedLoop(12, 30*time.Second, func(_ int, id string) bool { return id <= "B" })
			assert.Zero(t, stuck, "with the limit %d", limit)
		})
	}
}

func TestHangAfterASlowSpellIsFound(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCD"), config{})
		r.traffic(1000, 10*ms, behaviour{10 * time.Second, upstream.Success}, nil)
		assert.Less(t, r.traffic(2000, 10*ms, quick, map[string]behaviour{"B": {time.Hour, upstream.Canceled}})["B"], 100)
	})
}

func TestMemberThatPassesItsChecksGetsMoreTimeForEachProbe(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("AB"), config{Check: upstream.Check[string]{Probe: func(context.Context, string) error { return nil }}})
		var callers sync.WaitGroup
		for range 3000 {
			l := r.acquire(rota.NoKey)
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), map[string]time.Duration{"A": 700 * ms, "B": 5 * ms}[l.Value()])
				defer cancel()
				if second, err := l.Rescue(ctx); err == nil {
					l.Done(upstream.Canceled)
					second.Done(upstream.Success)
				}
				l.Done(upstream.Success)
			})
			time.Sleep(10 * ms)
		}
		callers.Wait()
		assert.Equal(t, upstream.Healthy, r.stat("A").State)
		assert.EqualValues(t, 2, r.ejections(), "after 200 ms and 400 ms; the next probe has 800 ms")
	})
}

func TestUploadThatEndsJustAfterAHangIsFoundIsRescued(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Ejection: upstream.Ejection{Base: time.Hour}})
		var last lease
		for g.stat("A").State == upstream.Healthy {
			if l := g.acquire(rota.NoKey); l.Value() == "A" {
				last = l
			} else {
				l.Done(upstream.Success)
			}
			time.Sleep(10 * ms)
		}
		last.Exempt()
		last.Expect()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		second, err := last.Rescue(ctx)
		require.NoError(t, err)
		assert.Equal(t, "B", second.Value())
	})
}
