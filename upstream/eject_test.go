package upstream_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func TestEjectedMembersShareGoesEvenlyToTheRest(t *testing.T) {
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("ABC"), cfg)
		g.eject("B", upstream.Failure)
		assert.Equal(t, map[string]int{"A": 150, "C": 150}, g.shares(300))
		assert.Equal(t, "5 failures in a row", g.stat("B").Reason)
	}, upstream.Mutex, upstream.Atomic, upstream.Pow2, upstream.Weighted)
}

func TestNoPickFailsWhileOneOfTwoGoesDown(t *testing.T) {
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
		assert.Less(t, timeOut(), 6*time.Second, "good behaviour earns forgiveness")
	})
}

func TestFailureRateEjectsOnlyWhenClearlyTooHigh(t *testing.T) {
	for rate, want := range map[float64]uint64{0.1: 0, 0.35: 1} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("AB"), config{Ejection: upstream.Ejection{Failures: 1000}})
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

func TestWhatEachOutcomeMayEject(t *testing.T) {
	underEach(t, func(t *testing.T, cfg config) {
		for outcome, want := range map[upstream.Outcome]uint64{upstream.Failure: 2, upstream.Unreachable: 5, upstream.Canceled: 0} {
			g := open(t, members("ABCDE"), cfg)
			for range 500 {
				g.acquire(rota.NoKey).Done(outcome)
			}
			assert.Equal(t, want, g.ejections(), outcome)

			lastResort := g.acquire(rota.NoKey)
			lastResort.Done(upstream.Success)
			assert.Equal(t, upstream.Healthy, g.stat(lastResort.Value()).State)
		}
	})
}

func TestCapHoldsWhenTheListShrinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{})
		g.eject("A", upstream.Failure)
		g.eject("B", upstream.Failure)
		require.NoError(t, g.Update(members("ABC")))
		assert.Len(t, g.shares(20), 2)
	})
}

func TestEjectionCanBeDisabled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Ejection: upstream.Ejection{Disabled: true}})
		counts := g.traffic(400, 5*ms, quick, map[string]behaviour{"A": {0, upstream.Unreachable}, "B": hung})
		assert.Equal(t, map[string]int{"A": 100, "B": 100, "C": 100, "D": 100}, counts)
	})
}

func TestChecksTakeAMemberDownAndUpByTheirCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error)
		g := open(t, members("AB"), config{Check: upstream.Check[string]{Timeout: time.Hour, Probe: func(ctx context.Context, id string) error {
			if id == "B" {
				return nil
			}
			select {
			case err := <-results:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}}})
		after := func(errs ...error) upstream.State {
			for _, err := range errs {
				results <- err
			}
			synctest.Wait()
			return g.stat("A").State
		}
		sick := errors.New("disk full")
		assert.Equal(t, upstream.Healthy, after(sick, sick, nil, sick, sick))
		assert.Equal(t, upstream.Down, after(sick))
		assert.Equal(t, "check failed: disk full", g.stat("A").Reason)
		assert.Equal(t, map[string]int{"B": 10}, g.shares(10))
		assert.Equal(t, upstream.Down, after(nil, sick, nil))
		assert.Equal(t, upstream.Healthy, after(nil))

		g.eject("A", upstream.Failure)
		assert.Equal(t, upstream.Ejected, after(nil), "a passing check does not outweigh failing work")
	})
}

func TestChecksAreBoundedAndTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		g := open(t, members("ABCDEFGH"), config{Check: upstream.Check[string]{Concurrency: 3, Fall: 1, Probe: func(ctx context.Context, _ string) error {
			assert.LessOrEqual(t, running.Add(1), int64(3))
			defer running.Add(-1)
			<-ctx.Done()
			return ctx.Err()
		}}})
		time.Sleep(7 * time.Second)
		assert.Equal(t, upstream.Down, g.stat("H").State)
		assert.Len(t, g.shares(500), 8, "with none left, all are tried anyway")
	})
}
