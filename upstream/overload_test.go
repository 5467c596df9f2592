package upstream_test

import (
	"context"
	"math/rand/v2"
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

// offer starts requests at random times, and returns how many succeeded each second.
func offer(perSecond float64, length time.Duration, request func() error) float64 {
	var served atomic.Int64
	var all sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 1))
	for began := time.Now(); time.Since(began) < length; {
		time.Sleep(time.Duration(random.ExpFloat64() / perSecond * 1e9))
		all.Go(func() {
			if request() == nil {
				served.Add(1)
			}
		})
	}
	all.Wait()
	return float64(served.Load()) / length.Seconds()
}

// hangUpAfter is a context with no deadline, as a proxy's are.
func hangUpAfter(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(d, cancel)
	return ctx, func() { timer.Stop(); cancel() }
}

func TestQueueThatIsTooLongKeepsServing(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	for name, limit := range map[string]func(context.Context, time.Duration) (context.Context, context.CancelFunc){
		"deadlines": context.WithTimeout, "callers that hang up": hangUpAfter,
	} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("ABC"), config{MaxInFlight: 4}) // for 240 a second
			served := offer(480, 20*time.Second, func() error {
				ctx, cancel := limit(t.Context(), 500*ms)
				defer cancel()
				return g.Do(ctx, rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
					return after(ctx, 25*ms+rand.N(50*ms), upstream.Success)
				})
			})
			assert.Greater(t, served, 0.9*240, name)
		})
	}
}

func TestImpatientClientDoesNotChangeTheOrderOfOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("A"), config{MaxInFlight: 1})
		work := func(ctx context.Context, _ string) (upstream.Outcome, error) {
			return after(ctx, 100*ms, upstream.Success)
		}
		var all sync.WaitGroup
		order := make(chan int, 20)
		for i := range 40 {
			all.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				if i%2 == 1 {
					cancel()
					ctx, cancel = context.WithTimeout(t.Context(), 150*ms)
				}
				defer cancel()
				if g.Do(ctx, rota.NoKey, work) == nil && i%2 == 0 {
					order <- i
				}
			})
			time.Sleep(10 * ms)
		}
		all.Wait()
		require.Len(t, order, 20)
		for i := range 20 {
			assert.Equal(t, 2*i, <-order)
		}
	})
}

func TestMemberHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		list := members("AB")
		list[0].MaxInFlight, cfg.MaxInFlight = 5, 2
		g := open(t, list, cfg)
		for range 7 {
			g.acquire(rota.NoKey)
		}
		assert.Equal(t, []any{5, 5, "MaxInFlight"}, []any{g.stat("A").InFlight, g.stat("A").Limit, g.stat("A").LimitReason})

		served := make(chan string)
		go func() {
			l, _ := g.Acquire(t.Context(), rota.NoKey)
			served <- l.Value()
		}()
		synctest.Wait()
		list[1].MaxInFlight = -1
		require.ErrorContains(t, g.Update(list), `"B" has a negative MaxInFlight`)
		list[1].MaxInFlight = 3
		require.NoError(t, g.Update(list))
		assert.Equal(t, "B", <-served)
	})
}

func TestStatsShowARestAndCloseEndsIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := restingA(t, 0)
		assert.Zero(t, g.stat("A").Limit)
		assert.Contains(t, g.stat("A").LimitReason, "resting")
		require.NoError(t, g.Close())
		time.Sleep(time.Second)
		assert.Zero(t, g.stat("A").Limit, "a timer has run after Close")
	})
}

func TestMemberThatRefusesAtOnceDoesNotLookIdle(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("ABC"), cfg)
		served := offer(700, 10*time.Second, func() error { // under round robin, about 570
			l := g.acquire(rota.NoKey)
			if l.Node().InFlight() > map[string]int{"A": 20, "B": 20, "C": 4}[l.Value()] {
				l.Done(upstream.Busy)
				return assert.AnError
			}
			time.Sleep(50 * ms)
			l.Done(upstream.Success)
			return nil
		})
		assert.Greater(t, served, 540.0)
	}, upstream.LeastLoaded, upstream.ShortestQueue)
}

func TestClientThatHangsUpStarvesNobody(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 2})
		do := func(ctx context.Context) error {
			return g.Do(ctx, rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
				return after(ctx, 90*ms+rand.N(20*ms), upstream.Success)
			})
		}
		var workers sync.WaitGroup
		for range 20 {
			workers.Go(func() {
				for range 100 {
					began := time.Now()
					assert.NoError(t, do(t.Context()))
					assert.Less(t, time.Since(began), 3*time.Second)
				}
			})
		}
		offer(1, 50*time.Second, func() error {
			ctx, cancel := hangUpAfter(t.Context(), 450*ms)
			defer cancel()
			return do(ctx)
		})
		workers.Wait()
	})
}
