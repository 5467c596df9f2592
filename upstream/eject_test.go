package upstream_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

func TestEjectedMembersShareGoesEvenlyToTheRest(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("ABC"), cfg)
		g.eject("B", upstream.Failure)
		assert.Equal(t, map[string]int{"A": 150, "C": 150}, g.shares(300))
		assert.Equal(t, "failed 5 of 5 while its peers failed 0 of 8", g.stat("B").Reason)
	}, upstream.Mutex, upstream.Atomic, upstream.Pow2, upstream.Weighted)
}

func TestNoPickFailsWhileOneOfTwoGoesDown(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("AB"), cfg)
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() {
				for range 50 {
					assert.NoError(t, g.Do(t.Context(), rota.NoKey, func(_ context.Context, id string) (upstream.Outcome, error) {
						if id == "A" {
							return upstream.Unreachable, errors.New("refused")
						}
						return upstream.Success, nil
					}))
				}
			})
		}
		wg.Wait()
		assert.Zero(t, g.inFlight())
	})
}

func TestReturnIsOneProbeAtATimeAndRepeatsLastLonger(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		var log eventLog
		cfg.OnEvent = log.add
		g := open(t, members("AB"), cfg)
		timeOut := func() time.Duration {
			began := time.Now()
			for g.stat("A").State == upstream.Ejected {
				time.Sleep(100 * ms)
			}
			defer time.Sleep(100 * ms)
			return time.Since(began)
		}
		old := g.on("A")
		g.eject("A", upstream.Failure)
		assert.InDelta(t, 4.55, timeOut().Seconds(), 0.56)

		old.Done(upstream.Failure) // from before the ejection: no evidence now
		probe := g.on("A")
		assert.Equal(t, map[string]int{"B": 20}, g.shares(20))
		probe.Done(upstream.Failure)
		assert.InDelta(t, 9.05, timeOut().Seconds(), 1.06)

		g.on("A").Done(upstream.Canceled)
		g.on("A").Done(upstream.Success)
		assert.Equal(t, []string{"A healthy>ejected", "A ejected>probing", "A probing>ejected", "A ejected>probing", "A probing>healthy"}, log.take())

		g.eject("A", upstream.Failure)
		assert.Greater(t, timeOut(), 15*time.Second)
		g.on("A").Done(upstream.Success)
		time.Sleep(5 * time.Minute)
		g.eject("A", upstream.Failure)
		assert.Less(t, timeOut(), 6*time.Second, "time in rotation undoes the doublings")
	})
}

func TestFailureRateEjectsOnlyWhenClearlyTooHigh(t *testing.T) {
	t.Parallel()
	for rate, want := range map[float64]uint64{0.1: 0, 0.35: 1} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("AB"), config{Ejection: upstream.Ejection{Failures: 1000, FailureRate: 0.2}})
			random := rand.New(rand.NewPCG(1, 1))
			for range 2000 {
				if l := g.acquire(rota.NoKey); l.Value() == "A" && random.Float64() < rate {
					l.Done(upstream.Failure)
				} else {
					l.Done(upstream.Success)
				}
			}
			assert.Equal(t, want, g.ejections(), "failure rate %v", rate)
		})
	}
}

func TestWhatIsEjectedWhenEveryMemberFails(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	underEach(t, func(t *testing.T, cfg config) {
		for _, tc := range []struct {
			outcome upstream.Outcome
			limit   int
			want    uint64
		}{
			{upstream.Failure, 0, 0}, {upstream.Busy, 0, 0}, {upstream.Canceled, 0, 0}, {upstream.Unreachable, 0, 5},
			{upstream.Failure, 5, 2}, {upstream.Busy, 5, 0}, {upstream.Canceled, 5, 0}, {upstream.Unreachable, 5, 5},
		} {
			cfg.Ejection.Failures = tc.limit
			g := open(t, members("ABCDE"), cfg)
			for range 500 {
				g.acquire(rota.NoKey).Done(tc.outcome)
			}
			assert.Equal(t, tc.want, g.ejections(), tc)

			lastResort := g.acquire(rota.NoKey)
			lastResort.Done(upstream.Success)
			assert.Equal(t, upstream.Healthy, g.stat(lastResort.Value()).State)
		}
	})
}

func TestCapHoldsWhenTheListShrinks(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Ejection: upstream.Ejection{Failures: 5}})
		g.eject("A", upstream.Failure)
		g.eject("B", upstream.Failure)
		require.NoError(t, g.Update(members("ABC")))
		assert.Len(t, g.shares(20), 2)
	})
}

func TestEjectionCanBeDisabled(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Ejection: upstream.Ejection{Disabled: true}})
		counts := g.traffic(400, 5*ms, quick, map[string]behaviour{"A": {0, upstream.Unreachable}, "B": hung})
		assert.Equal(t, map[string]int{"A": 100, "B": 100, "C": 100, "D": 100}, counts)
	})
}

func TestAlwaysBusyMemberGetsLittleWork(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		for _, list := range []string{"AB", "ABCD"} {
			g := open(t, members(list), cfg)
			got := g.traffic(1000, 20*ms, behaviour{50 * ms, upstream.Success}, map[string]behaviour{"A": {ms, upstream.Busy}})["A"]
			assert.LessOrEqual(t, got, 50, list)
			assert.EqualValues(t, got, g.stat("A").Busy)
			assert.Zero(t, g.stat("A").Failures)
			assert.Zero(t, g.stat("A").Latency, "a refusal is not a fast answer")
		}
	}, upstream.Weighted, upstream.LeastLoaded, upstream.PeakEWMA)
}

func TestStreamEndsProbing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{})
		g.eject("A", upstream.Failure)
		time.Sleep(6 * time.Second)
		stream := g.on("A")
		stream.Responded()
		assert.Equal(t, upstream.Healthy, g.stat("A").State)
		stream.Done(upstream.Failure)
		assert.Equal(t, upstream.Ejected, g.stat("A").State, "the probe failed after all")
	})
}

func TestBrokenMemberWithOneKeyIsEjectedOnceOthersServeThatKey(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, key := open(t, members("ABC"), config{Policy: upstream.Consistent}), rota.StringKey("tenant")
		first := g.acquire(key)
		first.Done(upstream.Success)
		for range 20 {
			require.NoError(t, g.Do(t.Context(), key, func(_ context.Context, id string) (upstream.Outcome, error) {
				if id == first.Value() {
					return upstream.Failure, assert.AnError
				}
				return upstream.Success, nil
			}))
		}
		assert.Equal(t, upstream.Ejected, g.stat(first.Value()).State)
	})
}
