package upstream_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

// after is work that ends with o after d, unless it is cancelled.
func after(ctx context.Context, d time.Duration, o upstream.Outcome) (upstream.Outcome, error) {
	select {
	case <-ctx.Done():
		return upstream.Failure, ctx.Err() // as careless work would report it
	case <-time.After(d):
	}
	if o != upstream.Success {
		return o, assert.AnError
	}
	return o, nil
}

// doMany starts work every 2 ms, and returns the sorted times that it took.
func (r rig) doMany(n int, work func(context.Context, string) (upstream.Outcome, error)) []time.Duration {
	took := make([]time.Duration, n)
	var all sync.WaitGroup
	for i := range took {
		time.Sleep(2 * ms)
		all.Go(func() {
			began := time.Now()
			assert.NoError(r.t, r.Do(r.t.Context(), rota.NoKey, work))
			took[i] = time.Since(began)
		})
	}
	all.Wait()
	slices.Sort(took)
	return took
}

func TestHedgingCutsTheTail(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Hedge: upstream.Hedge{Ratio: 0.05}})
		var attempts atomic.Uint64
		took := g.doMany(5000, func(ctx context.Context, _ string) (upstream.Outcome, error) {
			random := rand.New(rand.NewPCG(attempts.Add(1), 1))
			if random.Float64() < 0.02 {
				return after(ctx, 500*ms, upstream.Success)
			}
			return after(ctx, 5*ms+time.Duration(random.Int64N(int64(10*ms))), upstream.Success)
		})
		t.Logf("p99 %v, with %d attempts", took[4950], attempts.Load())
		assert.LessOrEqual(t, took[4950], 50*ms)
		assert.LessOrEqual(t, attempts.Load(), uint64(5300))
		assert.Equal(t, attempts.Load()-5000, g.Totals().Hedges)
		assert.Zero(t, g.stat("A").Failures+g.ejections(), "a loser is not blamed")
	})
}

func TestHedgingDoesNotHideAHungMemberAndItsWorkIsRescued(t *testing.T) {
	t.Parallel()
	for _, hedge := range []upstream.Hedge{{Ratio: 1, Delay: ms}, {Ratio: 0.01}} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("ABCD"), config{Hedge: hedge})
			g.traffic(200, ms, quick, nil)
			took := g.doMany(500, func(ctx context.Context, id string) (upstream.Outcome, error) {
				return after(ctx, map[bool]time.Duration{true: time.Hour, false: 5 * ms}[id == "A"], upstream.Success)
			})
			assert.Contains(t, g.stat("A").Reason, "no answer")
			assert.Less(t, slices.Max(took), 300*ms)
		})
	}
}

func TestQuickFailureDoesNotBeatAPendingSuccess(t *testing.T) {
	t.Parallel()
	for _, failing := range []int64{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("ABC"), config{Hedge: upstream.Hedge{Ratio: 1, Delay: 10 * ms}})
			g.shares(200) // earns the budget
			var runs atomic.Int64
			assert.NoError(t, g.Do(t.Context(), rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
				if runs.Add(1) == failing {
					return after(ctx, 20*ms, upstream.Failure)
				}
				return after(ctx, 100*ms, upstream.Success)
			}))
			assert.EqualValues(t, 2, runs.Load())
			assert.Zero(t, g.inFlight())
		})
	}
}

func TestHedgeNeverQueuesAndItsPanicReachesTheCaller(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1, Hedge: upstream.Hedge{Ratio: 1, Delay: ms}})
		g.shares(200)
		held, first := g.on("B"), g.on("A")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		time.AfterFunc(10*ms, func() { held.Done(upstream.Success) })
		_, _, err := first.Duplicate(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		first.Done(upstream.Success)

		for _, panicking := range []int64{1, 2} {
			var runs atomic.Int64
			assert.Panics(t, func() {
				_ = g.Do(t.Context(), rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
					if runs.Add(1) == panicking {
						time.Sleep(5 * ms)
						panic("bug")
					}
					return after(ctx, time.Second, upstream.Success)
				})
			})
			assert.Zero(t, g.inFlight())
		}
	})
}

func TestNamedMemberIsWaitedForWithoutBlockingOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1})
		held := g.on("A")
		time.AfterFunc(time.Second, func() {
			assert.Equal(t, 1, g.Totals().Queued)
			assert.Equal(t, map[string]int{"B": 3}, g.shares(3))
			held.Done(upstream.Success)
		})
		l, err := g.AcquireSession(t.Context(), sessionOn("A", 1))
		require.NoError(t, err)
		assert.Equal(t, "A", l.Value())
	})
}

func TestHungMemberThatIsNoLongerChosenIsStillFound(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g, began := open(t, members("ABC"), cfg), time.Now()
		var lost atomic.Int64
		offer(100, 4*time.Second, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			l := g.acquire(rota.NoKey)
			if l.Value() == "A" && time.Since(began) > time.Second {
				defer l.Done(upstream.Canceled)
				second, _, err := l.Duplicate(ctx)
				if err != nil {
					lost.Add(1)
				}
				second.Done(upstream.Success)
				return err
			}
			time.Sleep(ms)
			l.Done(upstream.Success)
			return nil
		})
		assert.Zero(t, lost.Load())
	}, upstream.LeastLoaded, upstream.PeakEWMA, upstream.ShortestQueue)
}

func TestLongPollIsRescuedFromAMemberThatIsDown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		g := open(t, members("AB"), config{Check: upstream.Check[string]{Probe: func(_ context.Context, id string) error {
			return map[bool]error{true: assert.AnError}[id == "A" && time.Since(began) > time.Minute]
		}}})
		l := g.on("A")
		l.Exempt()
		second, _, err := l.Duplicate(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "B", second.Value())
		assert.Greater(t, time.Since(began), time.Minute)
	})
}
