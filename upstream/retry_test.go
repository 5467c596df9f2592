package upstream_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

var noEjection = upstream.Ejection{Disabled: true}

// exhaust retries with one outcome for as long as it may, and returns the path.
func (r rig) exhaust(key rota.Key, o upstream.Outcome) (path string, err error) {
	l := r.acquire(key)
	for {
		path += l.Value()
		next, err := l.Retry(r.t.Context(), o)
		if err != nil {
			require.ErrorIs(r.t, err, upstream.ErrNoRetry)
			require.True(r.t, next == l, "it must return the same lease")
			require.Equal(r.t, 1, r.inFlight(), "still open")
			l.Done(o)
			return path, err
		}
		l = next
	}
}

func TestRetriesNeverRepeatAMemberAndUnreachableIsFree(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.Ejection = noEjection
		g := open(t, members("ABCDEF"), cfg)
		for range 100 {
			path, err := g.exhaust(rota.NoKey, upstream.Unreachable)
			require.ErrorContains(t, err, "none left")
			require.ElementsMatch(t, []byte("ABCDEF"), []byte(path))
		}
		path, err := g.exhaust(rota.NoKey, upstream.Failure)
		require.ErrorContains(t, err, "attempts")
		assert.Len(t, path, 3)
	})
}

func TestRetryAvoidsItsMemberAndLeavesTheCursorAlone(t *testing.T) {
	t.Parallel()
	g := open(t, members("AB"), config{})
	failed := g.on("A")
	assert.Equal(t, "B", g.acquire(rota.NoKey).Value())
	retry, err := failed.Retry(t.Context(), upstream.Failure)
	require.NoError(t, err)
	assert.Equal(t, "B", retry.Value())
	assert.Equal(t, "A", g.acquire(rota.NoKey).Value())

	_, err = failed.Retry(t.Context(), upstream.Failure)
	assert.ErrorContains(t, err, "already finished")
}

func TestRetriesSpreadByWeight(t *testing.T) {
	t.Parallel()
	list := members("ABC")
	list[2].Weight = 3
	g, counts := open(t, list, config{Ejection: noEjection}), map[string]int{}
	for range 2000 {
		retry, err := g.on("A").Retry(t.Context(), upstream.Unreachable)
		require.NoError(t, err)
		counts[retry.Value()]++
		retry.Done(upstream.Success)
	}
	assert.InDelta(t, 1500, counts["C"], 110)
}

// Gateways of different releases must agree, so these orders can never change.
func TestKeyedRetriesFallBackInTheSameOrderEverywhere(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"ABCDEF", "FEDCBA"} {
		g := open(t, members(order), config{Policy: upstream.Consistent, Ejection: noEjection})
		for key, want := range map[string]string{"alpha": "ECFDAB", "beta": "AFBCED"} {
			path, _ := g.exhaust(rota.StringKey(key), upstream.Unreachable)
			assert.Equal(t, want, path)
		}
	}
}

func TestWhichWorkIsRetriedOnAnEjectedMember(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		ejectedFor, outcome upstream.Outcome
		path                string
	}{
		{upstream.Failure, upstream.Failure, "A"},
		{upstream.Failure, upstream.Unreachable, "AB"},
		{upstream.Unreachable, upstream.Unreachable, "AB"},
		{upstream.Unreachable, upstream.Failure, "AB"}, // as when members restart in turn
	} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("AB"), config{Ejection: upstream.Ejection{Failures: 5}})
			g.eject("B", c.ejectedFor)
			path, _ := g.exhaust(rota.NoKey, c.outcome)
			assert.Equal(t, c.path, path, c)
		})
	}
}

func TestBudgetLimitsRetriesAndRefills(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{Ejection: noEjection})
		for range 2 {
			retries := 0
			var last error
			for range 2000 {
				path, err := g.exhaust(rota.NoKey, upstream.Failure)
				retries, last = retries+len(path)-1, err
			}
			assert.InDelta(t, 100+2000/5, retries, 22)
			require.ErrorIs(t, last, upstream.ErrNoRetry)
			time.Sleep(11 * time.Second)
		}
	})
}

func TestDoneCountsOnceThroughAnyCopy(t *testing.T) {
	t.Parallel()
	g := open(t, members("A"), config{})
	first := g.acquire(rota.NoKey)
	duplicate := first
	first.Done(upstream.Success)
	g.acquire(rota.NoKey) // very likely in the same slot
	duplicate.Responded()
	duplicate.Done(upstream.Failure)
	lease{}.Done(upstream.Failure)
	assert.Equal(t, 1, g.inFlight())
	assert.Zero(t, g.stat("A").Failures)
}

func TestDo(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	for outcome, want := range map[upstream.Outcome]int{upstream.Success: 1, upstream.Canceled: 1, upstream.Failure: 3, upstream.Busy: 3, upstream.Unreachable: 4} {
		g, calls := open(t, members("ABCD"), config{}), 0
		err := g.Do(t.Context(), rota.NoKey, func(context.Context, string) (upstream.Outcome, error) {
			calls++
			return outcome, broken
		})
		require.ErrorIs(t, err, broken)
		assert.Equal(t, want > 1, errors.Is(err, upstream.ErrNoRetry))
		assert.Equal(t, want, calls, outcome)
		assert.Zero(t, g.inFlight())
	}
}

func TestDoBlamesNobodyForACancelOrAPanic(t *testing.T) {
	t.Parallel()
	g := open(t, members("A"), config{})
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, g.Do(ctx, rota.NoKey, func(context.Context, string) (upstream.Outcome, error) {
		cancel()
		return upstream.Failure, errors.New("interrupted")
	}), context.Canceled)
	assert.Panics(t, func() {
		_ = g.Do(t.Context(), rota.NoKey, func(context.Context, string) (upstream.Outcome, error) { panic("bug") })
	})
	assert.Zero(t, g.inFlight())
	assert.Zero(t, g.stat("A").Failures)
}

func TestRetryThatWaitsIsBlamedAtOnceAndOnlyOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1})
		a, b := g.on("A"), g.on("B")
		go func() {
			next, _ := a.Retry(t.Context(), upstream.Unreachable)
			next.Done(upstream.Success)
		}()
		synctest.Wait()
		assert.EqualValues(t, 1, g.stat("A").Failures)
		b.Done(upstream.Success)
		synctest.Wait()
		assert.EqualValues(t, 1, g.stat("A").Failures)
		assert.Zero(t, g.inFlight())
	})
}

func TestLongRunOfRetriesTriesEachMemberOnce(t *testing.T) {
	t.Parallel()
	g := open(t, members("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), config{})
	var tried []string
	err := g.Do(t.Context(), rota.IntKey(1), func(_ context.Context, id string) (upstream.Outcome, error) {
		tried = append(tried, id)
		return upstream.Unreachable, assert.AnError
	})
	assert.ErrorIs(t, err, upstream.ErrNoRetry)
	assert.ElementsMatch(t, strings.Split("ABCDEFGHIJKLMNOPQRSTUVWXYZ", ""), tried)
}

func TestFailoverIsBoundedInAttemptsAndTime(t *testing.T) {
	t.Parallel()
	for dial, want := range map[time.Duration]int{0: 256, 10 * ms: 100, 200 * ms: 10, 3 * time.Second: 4, time.Minute: 3} {
		synctest.Test(t, func(t *testing.T) {
			g, attempts := open(t, numbered(1000), config{}), 0
			err := g.Do(t.Context(), rota.NoKey, func(context.Context, string) (upstream.Outcome, error) {
				attempts++
				time.Sleep(dial)
				return upstream.Unreachable, assert.AnError
			})
			require.ErrorIs(t, err, upstream.ErrNoRetry)
			assert.ErrorContains(t, err, "too many members were unreachable")
			assert.Equal(t, want, attempts, "dials of %v", dial)
		})
	}
}

func TestFailoverLearnsWhichMembersAreDead(t *testing.T) {
	t.Parallel()
	g, alive := open(t, numbered(500), config{Ejection: noEjection}), ""
	do := func() (attempts int, err error) {
		err = g.Do(t.Context(), rota.NoKey, func(_ context.Context, id string) (upstream.Outcome, error) {
			if attempts++; id == alive {
				return upstream.Success, nil
			}
			return upstream.Unreachable, assert.AnError
		})
		return attempts, err
	}
	alive = "123"
	for range 100 {
		_, _ = do()
	}
	for range 100 {
		_, err := do()
		require.NoError(t, err, "one live member in 500 is found")
	}
	alive = ""
	for range 10 {
		_, _ = do()
	}
	attempts, _ := do()
	assert.Equal(t, 16, attempts, "a total outage costs few dials")
}
