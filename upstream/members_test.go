package upstream_test

import (
	"context"
	"fmt"
	"math"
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

func TestBadConfigNamesTheCause(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]config{
		`unknown policy "fastest", must be one of [mutex`: {Policy: "fastest"},
		"MaxInFlight is -1":      {MaxInFlight: -1},
		"Budget.Ratio is NaN":    {Budget: upstream.Budget{Ratio: math.NaN()}},
		"FailureRate is 20":      {Ejection: upstream.Ejection{FailureRate: 20}},
		"Ejection.Base is 1m0s":  {Ejection: upstream.Ejection{Base: time.Minute, Max: time.Second}},
		"LoadBound needs policy": {LoadBound: 1.25},
		"LoadBound is 0.5":       {Policy: upstream.Consistent, LoadBound: 0.5},
	} {
		_, err := upstream.New(members("A"), cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestRefusedUpdateLeavesTheOldListServing(t *testing.T) {
	t.Parallel()
	g := open(t, members("A"), config{Policy: upstream.Atomic})
	for want, list := range map[string][]member{
		`duplicate member ID "B"`:             members("BCB"),
		"index 1 has an empty ID":             {{ID: "B"}, {}},
		`"B" has a negative weight`:           {{ID: "B", Weight: -1}},
		`"B" has a negative priority`:         {{ID: "B", Priority: -1}},
		`policy "atomic" needs equal weights`: {{ID: "B"}, {ID: "C", Weight: 2}},
	} {
		require.ErrorContains(t, g.Update(list), want)
		assert.Equal(t, map[string]int{"A": 3}, g.shares(3))
	}
	assert.NoError(t, g.Update([]member{{ID: "B"}, {ID: "C", Weight: 1}, {ID: "D", Weight: 5, Priority: 1}}))
}

// A spy is a user's picker that counts its updates, which can be made slow.
type spy struct {
	rota.Atomic[*node]
	updates atomic.Int64
	delay   atomic.Int64
	last    atomic.Pointer[[]*node]
}

func (s *spy) config() config { return config{NewPicker: func() rota.Picker[*node] { return s }} }

func (s *spy) Update(nodes []*node) {
	time.Sleep(time.Duration(s.delay.Load()))
	s.updates.Add(1)
	s.last.Store(&nodes)
	s.Atomic.Update(nodes)
}

func TestUpdateOfValuesAloneRebuildsNothing(t *testing.T) {
	t.Parallel()
	var picker spy
	g := open(t, members("BA"), picker.config())
	before := g.acquire(rota.NoKey)
	require.NoError(t, g.Update([]member{{ID: "B", Value: "new B", Weight: 1}, {ID: "A", Value: "new A"}}))
	assert.EqualValues(t, 1, picker.updates.Load())
	assert.Equal(t, "A", before.Value(), "the picker gets members sorted by ID, and a lease keeps its value")
	assert.Equal(t, "new A", before.Node().Value())
	assert.Equal(t, "new B", g.acquire(rota.NoKey).Value())
}

func TestCursorSurvivesUpdates(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g, counts := open(t, members("ABC"), cfg), map[string]int{}
		for range 300 {
			require.NoError(t, g.Update(members("ABCD")))
			require.NoError(t, g.Update(members("CAB")))
			l := g.acquire(rota.NoKey)
			counts[l.Value()]++
			l.Done(upstream.Success)
		}
		assert.Equal(t, map[string]int{"A": 100, "B": 100, "C": 100}, counts)
	}, upstream.Mutex, upstream.Atomic, upstream.Pow2, upstream.Weighted)
}

func TestGroupsStartAtDifferentMembers(t *testing.T) {
	t.Parallel()
	first := map[string]int{}
	for range 200 {
		first[open(t, members("ABCD"), config{}).acquire(rota.NoKey).Value()]++
	}
	assert.Len(t, first, 4)
}

func TestLoadAndHealthSurviveUpdates(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("ABC"), cfg)
		g.eject("A", upstream.Failure)
		answered := g.on("B")
		time.Sleep(7 * ms)
		answered.Responded()
		require.NoError(t, g.Update(members("DCBA")))
		assert.Equal(t, upstream.Ejected, g.stat("A").State)
		assert.Equal(t, 1, g.stat("B").InFlight)
		assert.Equal(t, 7*ms, g.stat("B").Latency)
	})
}

func TestMemberRemovedAndAddedAgainKeepsItsLeasesCounted(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.MaxInFlight = 2
		g := open(t, members("A"), cfg)
		first := g.acquire(rota.NoKey)
		require.NoError(t, g.Update(nil))
		require.Error(t, first.Node().Context().Err())
		_, err := g.Acquire(t.Context(), rota.NoKey)
		require.ErrorIs(t, err, rota.ErrNoNodes)

		require.NoError(t, g.Update(members("A")))
		second := g.acquire(rota.NoKey)
		_, err = g.TryAcquire(rota.NoKey)
		require.ErrorIs(t, err, upstream.ErrFull)
		first.Done(upstream.Failure)
		second.Done(upstream.Success)
		assert.Zero(t, g.inFlight())
	})
}

func TestNoRequestFailsWhileTheWholeListIsReplaced(t *testing.T) {
	t.Parallel()
	g := open(t, members("AB"), config{})
	var stop atomic.Bool
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for !stop.Load() {
				l, err := g.TryAcquire(rota.NoKey)
				if !assert.NoError(t, err) {
					return
				}
				l.Done(upstream.Success)
			}
		})
	}
	for i := range lighter.Count(3000) {
		list := members("ABCD")
		list[i%2].Draining = true
		require.NoError(t, g.Update([][]member{list[:2], list[2:], list[:2]}[i%3]))
		require.NoError(t, g.Update([]member{{ID: "A"}}))
		require.NoError(t, g.Update([]member{{ID: "A", Draining: true}, {ID: "E"}}))
	}
	stop.Store(true)
	wg.Wait()
	assert.Zero(t, g.inFlight())
}

func TestDrainingTakesNoWorkAndCanBeAwaited(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		var log eventLog
		cfg.OnEvent = log.add
		list := members("ABC")
		g := open(t, list, cfg)
		a, c := g.on("A"), g.on("C")
		require.ErrorContains(t, g.WaitDrained(t.Context(), "A"), "not draining")

		list[0].Draining = true
		require.NoError(t, g.Update(list[:2]))
		assert.Equal(t, map[string]int{"B": 50}, g.shares(50))
		assert.Equal(t, []string{"A healthy>draining", "C healthy>removed"}, log.take())

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, g.WaitDrained(impatient, "A"), context.DeadlineExceeded)
		for _, l := range []lease{a, c} {
			began := time.Now()
			time.AfterFunc(time.Minute, func() { l.Done(upstream.Success) })
			require.NoError(t, g.WaitDrained(t.Context(), l.Value()))
			assert.Equal(t, time.Minute, time.Since(began))
		}

		require.NoError(t, g.Update(members("ABD")))
		assert.Equal(t, []string{"A draining>healthy", "D removed>healthy"}, log.take())
		g.on("A")
	})
}

func TestMassFailureIsCoalescedAndDelaysNoRequest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		list := make([]member, 10_000)
		for i := range list {
			list[i] = member{ID: fmt.Sprint(i), Value: fmt.Sprint(i%10 == 0)}
		}
		var picker spy
		cfg := picker.config()
		cfg.Ejection.Failures = 1
		g := open(t, list, cfg)
		picker.delay.Store(int64(100 * ms))

		began := time.Now()
		for range list {
			l := g.acquire(rota.NoKey)
			l.Done(map[string]upstream.Outcome{"true": upstream.Unreachable}[l.Value()])
		}
		assert.Equal(t, map[string]int{"false": 2000}, g.shares(2000))
		assert.Zero(t, time.Since(began))

		time.Sleep(2 * time.Second)
		assert.LessOrEqual(t, picker.updates.Load(), int64(3))
		assert.Len(t, *picker.last.Load(), 9000)
		assert.False(t, slices.ContainsFunc(*picker.last.Load(), func(n *node) bool { return n.Value() == "true" }))
	})
}

func TestCloseWakesWaitersAndLetsLeasesFinish(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("A"), config{MaxInFlight: 1})
		held := g.acquire(rota.NoKey)
		time.AfterFunc(time.Second, func() { assert.NoError(t, g.Close()) })
		_, err := g.Acquire(t.Context(), rota.NoKey)
		require.ErrorIs(t, err, upstream.ErrClosed)
		require.ErrorIs(t, g.Update(nil), upstream.ErrClosed)
		require.Error(t, held.Node().Context().Err())
		held.Done(upstream.Failure)
		assert.Zero(t, g.inFlight())
	})
}

func TestDrainHoldsAcrossUpdatesUntilResumeOrRemoval(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("BA"), cfg)
		require.ErrorContains(t, g.Drain("X"), `no member has the ID "X"`)
		require.ErrorContains(t, g.Resume("X"), `no member has the ID "X"`)

		held := g.on("A")
		require.NoError(t, g.Drain("A"))
		require.NoError(t, g.Update(g.Members()))
		assert.Equal(t, []member{{ID: "A", Value: "A", Weight: 1}, {ID: "B", Value: "B", Weight: 1}}, g.Members())
		assert.Equal(t, map[string]int{"B": 20}, g.shares(20))
		time.AfterFunc(time.Second, func() { held.Done(upstream.Success) })
		require.NoError(t, g.WaitDrained(t.Context(), "A"))
		assert.Zero(t, g.inFlight())

		require.NoError(t, g.Resume("A"))
		assert.Equal(t, upstream.Healthy, g.stat("A").State)

		require.NoError(t, g.Drain("A"))
		require.NoError(t, g.Update(members("B")))
		require.NoError(t, g.Update(append(members("A"), member{ID: "C", Draining: true})))
		assert.Equal(t, upstream.Healthy, g.stat("A").State)
		require.NoError(t, g.Resume("C"))
		assert.Equal(t, upstream.Stats{ID: "C", Weight: 1, State: upstream.Draining, Reason: "set to drain"}, g.stat("C"))
	})
}

func TestPicksCountOnlyAttempts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1})
		a, _ := g.acquire(rota.NoKey), g.acquire(rota.NoKey)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := a.Retry(ctx, upstream.Failure) // gives up its place, and takes it back
		require.Error(t, err)
		assert.EqualValues(t, 1, g.stat(a.Value()).Picks)

		require.NoError(t, g.Update(nil))
		require.NoError(t, g.Update(members("AB")))
		assert.Zero(t, g.stat("A").Picks)
	})
}

func TestEjectedMemberIsProbedSoonWhileTheRestAreFull(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1, Ejection: upstream.Ejection{Base: time.Hour}})
		g.eject("A", upstream.Unreachable)
		g.on("B").Exempt()
		began := time.Now()
		for _, err := g.TryAcquire(rota.NoKey); err != nil; _, err = g.TryAcquire(rota.NoKey) {
			require.Less(t, time.Since(began), 300*ms)
			time.Sleep(10 * ms)
		}
	})
}
