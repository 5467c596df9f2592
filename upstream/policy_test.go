package upstream_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

func TestIdleMembersShareSequentialWorkEvenly(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		counts := open(t, members("ABCDE"), cfg).shares(5000)
		for _, id := range "ABCDE" {
			assert.InDelta(t, 1000, counts[string(id)], 160)
		}
	})
}

func TestWeightsAreHonoured(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	list := members("AB")
	list[1].Weight = 3
	underEach(t, func(t *testing.T, cfg config) {
		assert.InDelta(t, 3000, open(t, list, cfg).shares(4000)["B"], 160)
	}, upstream.Weighted, upstream.Consistent, upstream.Rendezvous, upstream.LeastLoaded, upstream.PeakEWMA, upstream.ShortestQueue)
	underEach(t, func(t *testing.T, cfg config) {
		assert.InDelta(t, 3000, open(t, list, cfg).traffic(4000, ms, behaviour{100 * ms, upstream.Success}, nil)["B"], 160)
	}, upstream.LeastLoaded, upstream.PeakEWMA, upstream.ShortestQueue)
}

func TestHealthyLeaseDoesNotAllocate(t *testing.T) {
	for _, policy := range upstream.Policies() {
		g := open(t, members("ABC"), config{Policy: policy, MaxInFlight: 4})
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			l, _ := g.Acquire(t.Context(), rota.IntKey(1))
			l.Responded()
			l.Done(upstream.Success)
		}), policy)
	}
}

func TestLeastLoadedPrefersANewMemberToOnesWithStreams(t *testing.T) {
	t.Parallel()
	g := open(t, members("AB"), config{Policy: upstream.LeastLoaded})
	var streams []lease
	for range 4 {
		streams = append(streams, g.acquire(rota.NoKey))
		streams[len(streams)-1].Responded()
	}
	assert.Equal(t, 2, g.stat("A").InFlight)
	require.NoError(t, g.Update(members("ABC")))
	assert.InDelta(t, 2000, g.shares(3000)["C"], 150, "it wins both of its pairings")
	for _, l := range streams {
		l.Done(upstream.Success)
	}
	assert.Zero(t, g.inFlight())
}

func TestFastFailureAttractsNoWorkAndHealingRestoresTheShare(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	test := func(t *testing.T, cfg config) {
		g, slow := open(t, members("ABC"), cfg), behaviour{50 * ms, upstream.Success}
		assert.Less(t, g.traffic(2000, 5*ms, slow, map[string]behaviour{"A": {ms, upstream.Failure}})["A"], 100)
		g.traffic(3000, 20*ms, slow, nil)
		assert.InDelta(t, 1000, g.traffic(3000, 5*ms, slow, nil)["A"], 150)
	}
	underEach(t, test, upstream.LeastLoaded, upstream.PeakEWMA, upstream.ShortestQueue)
	synctest.Test(t, func(t *testing.T) {
		test(t, config{Policy: upstream.PeakEWMA, Ejection: upstream.Ejection{Disabled: true}})
	})
}

func TestPeakEWMAAvoidsASlowMemberUntilItRecovers(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]behaviour{
		"slow":          {100 * ms, upstream.Success},
		"abandoned":     {100 * ms, upstream.Canceled},
		"still waiting": {4 * time.Second, upstream.Canceled},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("ABCD"), config{Policy: upstream.PeakEWMA, Ejection: upstream.Ejection{Disabled: true}})
			g.traffic(200, 2*ms, quick, nil)
			assert.LessOrEqual(t, g.traffic(1500, 2*ms, quick, map[string]behaviour{"B": bad})["B"], 5, name)
			g.traffic(800, 100*ms, quick, nil)
			assert.InDelta(t, 250, g.traffic(1000, 2*ms, quick, nil)["B"], 60, name)
		})
	}
}

func TestSlowStartFollowsItsCurveUnderEveryPolicy(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	underEach(t, func(t *testing.T, cfg config) {
		cfg.SlowStart = time.Minute
		g := open(t, members("A"), cfg)
		require.NoError(t, g.Update(members("AB")))
		for _, want := range []float64{0.091, 0.333, 0.5} {
			assert.InDelta(t, want, float64(g.shares(10_000)["B"])/10_000, 0.025)
			time.Sleep(30 * time.Second)
		}
	})
}

func TestWarmingMemberKeepsTheKeysThatItTakes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Policy: upstream.Consistent, SlowStart: time.Minute})
		require.NoError(t, g.Update(members("ABC")))
		time.Sleep(20 * time.Second)
		for i := range uint64(500) {
			assert.Equal(t, g.acquire(rota.IntKey(i)).Value(), g.acquire(rota.IntKey(i)).Value())
		}
	})
}

func TestBackupsTakeWorkGradually(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, append(members("ABCD"), member{ID: "Z", Value: "Z", Priority: 1}), cfg)
		for i, want := range []float64{0, 0.3, 0.65, 1} {
			g.eject("ABCD"[i:i+1], upstream.Unreachable)
			time.Sleep(50 * ms)
			assert.InDelta(t, want, float64(g.shares(3000)["Z"])/3000, min(want, 0.05), "%d down", i+1)
		}
	})
}

func TestHotKeyOverflowsAtTheBoundAndThenGoesHome(t *testing.T) {
	t.Parallel()
	underEach(t, hotKeyOverflows, upstream.Consistent, upstream.Rendezvous)
}

func hotKeyOverflows(t *testing.T, cfg config) {
	cfg.LoadBound = 1.25
	g, key := open(t, members("ABCD"), cfg), rota.StringKey("hot")
	var held []lease
	for range 100 {
		held = append(held, g.acquire(key))
	}
	home := held[0].Value()
	assert.Equal(t, 32, g.stat(home).InFlight)
	for _, s := range g.Stats() {
		assert.LessOrEqual(t, s.InFlight, 32)
	}
	for _, l := range held {
		l.Done(upstream.Success)
	}
	assert.Equal(t, home, g.acquire(key).Value())
}

func TestTwoChoicesFollowUnequalWeightsAtAnyLoad(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	underEach(t, func(t *testing.T, cfg config) {
		for _, weights := range [][]int{{9, 1, 1, 1, 1, 1, 1, 1, 1, 1}, {1, 99}, {1, 33, 33, 33}} {
			list, total := numbered(len(weights)), 0
			for i, weight := range weights {
				list[i].Weight, total = weight, total+weight
			}
			for _, takes := range []time.Duration{ms / 2, 10 * ms, 200 * ms} {
				const picks = 10_000
				got := open(t, list, cfg).traffic(picks, ms, behaviour{takes, upstream.Success}, nil)["0"]
				due := float64(picks*weights[0]) / float64(total)
				// Leases are whole, so a light member that is due half of one loses its draws while it has one.
				assert.InDelta(t, due, got, due/4+40, "weights %v, answers in %v", weights, takes)
			}
		}
	}, upstream.LeastLoaded, upstream.PeakEWMA)
}

func TestTwoChoicesAvoidAHeavyMemberThatIsSlow(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		list := members("AB")
		list[0].Weight, cfg.Ejection.Disabled = 3, true
		got := open(t, list, cfg).traffic(3000, ms, behaviour{5 * ms, upstream.Success}, map[string]behaviour{"A": {500 * ms, upstream.Success}})
		assert.Less(t, got["A"], 300)
	}, upstream.LeastLoaded, upstream.PeakEWMA, upstream.ShortestQueue)
}

func TestSlowStartAllowsForWeightsUnderTwoChoices(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		list := members("AB")
		list[1].Weight, cfg.SlowStart = 3, time.Hour
		g := open(t, list[:1], cfg)
		require.NoError(t, g.Update(list))
		assert.InDelta(t, 0.3/1.3*5000, g.traffic(5000, ms, behaviour{20 * ms, upstream.Success}, nil)["B"], 300)
	}, upstream.LeastLoaded, upstream.PeakEWMA, upstream.ShortestQueue)
}

func TestUnderRendezvousAKeyStaysWhereItsRetryWent(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		list := members("ABCDE")
		list[1].Weight = 3
		g := open(t, list, config{Policy: upstream.Rendezvous, Budget: upstream.Budget{PerSecond: 1000}})
		retriedOn := map[rota.Key]string{}
		for i := range uint64(500) {
			l := g.acquire(rota.IntKey(i))
			if l.Value() == "A" {
				l, _ = l.Retry(t.Context(), upstream.Canceled)
			}
			retriedOn[rota.IntKey(i)] = l.Value()
			l.Done(upstream.Success)
		}
		g.eject("A", upstream.Unreachable)
		for key, id := range retriedOn {
			assert.Equal(t, id, g.acquire(key).Value())
		}
	})
}

func TestKeyedPoliciesGiveAWarmingMemberItsShare(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.SlowStart = time.Hour
		g := open(t, numbered(9), cfg)
		require.NoError(t, g.Update(numbered(10)))
		for i := range uint64(20_000) {
			g.acquire(rota.IntKey(i)).Done(upstream.Success)
		}
		assert.InDelta(t, 20_000*0.1/9.1, g.stat("9").Picks, 60)
	}, upstream.Consistent, upstream.Rendezvous)
}
