package upstream_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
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

func TestMaxInFlightIsExactUnderContention(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.MaxInFlight = 2
		g, held := open(t, members("ABC"), cfg), map[string]*atomic.Int64{"A": {}, "B": {}, "C": {}}
		var wg sync.WaitGroup
		for range 32 {
			wg.Go(func() {
				for i := range lighter.Count(200) {
					l, err := g.Acquire(t.Context(), rota.IntKey(uint64(i%3)))
					if i%10 == 0 && err == nil {
						l, err = l.Retry(t.Context(), upstream.Unreachable)
					}
					if !assert.NoError(t, err) {
						return
					}
					assert.LessOrEqual(t, held[l.Value()].Add(1), int64(2))
					runtime.Gosched()
					held[l.Value()].Add(-1)
					l.Done(upstream.Success)
				}
			})
		}
		wg.Wait()
		assert.Zero(t, g.inFlight())
	})
}

func TestWaitersAreServedInOrderAndMayLeave(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("A"), config{MaxInFlight: 1})
		first, served := g.acquire(rota.NoKey), make(chan int, 5)
		for i, patience := range []time.Duration{time.Hour, time.Second, time.Hour, time.Hour} {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				l, err := g.Acquire(ctx, rota.NoKey)
				if err != nil {
					served <- -i
					return
				}
				served <- i
				time.Sleep(time.Second)
				l.Done(upstream.Success)
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		first.Done(upstream.Success)
		_, err := g.TryAcquire(rota.NoKey)
		require.ErrorIs(t, err, upstream.ErrFull, "no jumping the queue")
		assert.Equal(t, []int{-1, 0, 2, 3}, []int{<-served, <-served, <-served, <-served})
		time.Sleep(time.Minute)
	})
}

func TestWaiterGetsAMemberThatIsAddedOrReturns(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.MaxInFlight, cfg.Ejection.Failures = 1, 1
		g := open(t, members("A"), cfg)
		g.acquire(rota.NoKey)
		time.AfterFunc(time.Second, func() { assert.NoError(t, g.Update(members("AB"))) })
		for _, want := range []upstream.State{upstream.Healthy, upstream.Probing} {
			l, err := g.Acquire(t.Context(), rota.NoKey)
			require.NoError(t, err)
			assert.Equal(t, want, g.stat(l.Value()).State)
			l.Done(upstream.Failure)
		}
	})
}

func TestFullPrimariesOverflowToBackups(t *testing.T) {
	t.Parallel()
	g := open(t, append(members("A"), member{ID: "Z", Value: "Z", Priority: 3}), config{MaxInFlight: 1})
	assert.Equal(t, "AZ", g.acquire(rota.NoKey).Value()+g.acquire(rota.NoKey).Value())
}

func TestRetriesThatNeedEachOthersPlaceBothGoOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1})
		a, b := g.acquire(rota.NoKey), g.acquire(rota.NoKey)

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := a.Retry(impatient, upstream.Failure)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 2, g.inFlight())

		var wg sync.WaitGroup
		for _, l := range []lease{a, b} {
			wg.Go(func() {
				next, err := l.Retry(t.Context(), upstream.Failure)
				assert.NoError(t, err)
				assert.NotEqual(t, l.Value(), next.Value())
				next.Done(upstream.Success)
			})
		}
		wg.Wait()
		assert.Zero(t, g.inFlight())
	})
}

func TestWaitersBeyondMaxQueueAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("A"), config{MaxInFlight: 1, MaxQueue: 2})
		held, results := g.acquire(rota.NoKey), make(chan error, 3)
		for range 3 {
			go func() {
				l, err := g.Acquire(t.Context(), rota.NoKey)
				results <- err
				l.Done(upstream.Success)
			}()
		}
		require.ErrorIs(t, <-results, upstream.ErrFull)
		held.Done(upstream.Success)
		assert.NoError(t, <-results)
		assert.NoError(t, <-results)
	})
}

func TestSaturatedGroupFindsEveryFreedPlace(t *testing.T) {
	t.Parallel()
	g, random := open(t, numbered(300), config{MaxInFlight: 1}), rand.New(rand.NewPCG(1, 1))
	var held []lease
	for range 100 {
		for len(held) < 300 {
			held = append(held, g.acquire(rota.NoKey))
		}
		for range 3 {
			_, err := g.TryAcquire(rota.NoKey)
			require.ErrorIs(t, err, upstream.ErrFull)
		}
		for range random.IntN(100) {
			i := random.IntN(len(held))
			held[i].Done(upstream.Success)
			held = slices.Delete(held, i, i+1)
		}
	}
}

func BenchmarkSaturated(b *testing.B) {
	for _, n := range []int{16, 10_000} {
		g, err := upstream.New(numbered(n), config{MaxInFlight: 1})
		require.NoError(b, err)
		var last lease
		for range n {
			last, _ = g.TryAcquire(rota.NoKey)
		}
		refuse := func(b *testing.B) {
			if _, err := g.TryAcquire(rota.NoKey); err == nil {
				b.Fatal("there was room")
			}
		}
		b.Run(fmt.Sprint("refusal/nodes=", n), func(b *testing.B) {
			for b.Loop() {
				refuse(b)
			}
		})
		b.Run(fmt.Sprint("release,lease,refusal/nodes=", n), func(b *testing.B) {
			for b.Loop() {
				last.Done(upstream.Success)
				last, _ = g.TryAcquire(rota.NoKey)
				refuse(b)
			}
		})
		require.NoError(b, g.Close())
	}
}

func TestEjectionDoesNotFillTheMembersWithWorkThatIsTooLate(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		lost := func(ejection upstream.Ejection) int64 {
			g := open(t, members("ABC"), config{MaxInFlight: 8, Ejection: ejection})
			var failed atomic.Int64
			var all sync.WaitGroup
			for request := range 2500 {
				time.Sleep(52 * ms) // 80% of what three members can do
				all.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
					defer cancel()
					err := g.Do(ctx, rota.NoKey, func(ctx context.Context, member string) (upstream.Outcome, error) {
						if member == "A" {
							return after(ctx, ms, upstream.Failure)
						}
						return after(ctx, time.Duration(500+request*617%1000)*ms, upstream.Success)
					})
					if err != nil {
						failed.Add(1)
					}
				})
			}
			all.Wait()
			return failed.Load()
		}
		with, without := lost(upstream.Ejection{}), lost(noEjection)
		t.Logf("lost %d, and %d with ejection off", with, without)
		assert.Less(t, with, without)
	})
}
