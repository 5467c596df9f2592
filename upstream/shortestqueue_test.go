package upstream_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

// reported makes 3,000 requests, one at a time. A member with no count does not report.
func (r rig) reported(counts map[string]int, failing string) map[string]int {
	shares := map[string]int{}
	for range 3000 {
		l := r.acquire(rota.NoKey)
		shares[l.Value()]++
		if count, ok := counts[l.Value()]; ok {
			l.Report(count)
		}
		l.Done(map[bool]upstream.Outcome{true: upstream.Failure}[l.Value() == failing])
	}
	return shares
}

func TestShortestQueueFollowsReportsWithinLimits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		counts      map[string]int
		failing     string
		least, most int // of C's requests
	}{
		"no reports":          {nil, "", 850, 1150},
		"C is busy":           {map[string]int{"A": 3, "B": 3, "C": 12}, "", 10, 400},
		"C does not report":   {map[string]int{"A": 3, "B": 3}, "", 850, 1150},
		"C reports nonsense":  {map[string]int{"A": 3, "B": 3, "C": -7}, "", 850, 1150},
		"C reports too much":  {map[string]int{"A": 3, "B": 3, "C": math.MaxInt}, "", 10, 1000},
		"C is idle and fails": {map[string]int{"A": 9, "B": 9, "C": 1}, "C", 10, 400},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := open(t, members("ABC"), config{Policy: upstream.ShortestQueue, Ejection: noEjection}).reported(c.counts, c.failing)["C"]
			assert.True(t, c.least <= got && got <= c.most, "%s: %d", name, got)
		})
	}
}

func TestShortestQueueHearsAPollAndKeepsLeasesEven(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCDEF"), config{Policy: upstream.ShortestQueue})
		for range 60 {
			g.acquire(rota.NoKey)
		}
		g.Report("unknown", 1)
		lease{}.Report(1)
		for _, s := range g.Stats() {
			assert.Equal(t, 10, s.InFlight)
			g.Report(s.ID, map[bool]int{true: 10, false: 14}[s.ID == "D"])
		}
		assert.Equal(t, "D", g.acquire(rota.NoKey).Value())
	})
}

func TestSlowMemberThatSendsNoReportLosesItsShare(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{Policy: upstream.ShortestQueue})
		g.reported(map[string]int{"A": 3, "B": 3}, "")
		g.streams("C", 5)
		assert.Zero(t, g.reported(map[string]int{"A": 3, "B": 3}, "")["C"])
	})
}

// steadily sends requests that each take a second, at a rate that keeps so many open on each
// member. It calls report as each is answered, and returns A's share as a part of an equal one.
func (r rig) steadily(each, seconds int, report func(l lease)) float64 {
	var open []lease
	rate, toA := each*len(r.Stats()), 0
	for range seconds * rate {
		time.Sleep(time.Second / time.Duration(rate))
		if len(open) == rate {
			report(open[0])
			open[0].Done(upstream.Success)
			open = open[1:]
		}
		l := r.acquire(rota.NoKey)
		if open = append(open, l); l.Value() == "A" {
			toA++
		}
	}
	for _, l := range open {
		l.Done(upstream.Success)
	}
	return float64(toA) / float64(each*seconds)
}

// withOthersOnA reports as members do when only A has requests of other callers.
func withOthersOnA(others int) func(lease) {
	return func(l lease) { l.Report(l.Node().InFlight() + map[string]int{"A": others}[l.Value()]) }
}

func TestMemberWithTenTimesTheWorkIsAvoidedUntilItIsIdle(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	for _, names := range []string{"AB", "ABCDEFGH"} {
		for _, each := range []int{1, 10, 100} {
			synctest.Test(t, func(t *testing.T) {
				g := open(t, members(names), config{Policy: upstream.ShortestQueue})
				g.steadily(each, 10, withOthersOnA(10*each))
				busy := g.steadily(each, 40, withOthersOnA(10*each))
				g.steadily(each, 15, withOthersOnA(0))
				idle := g.steadily(each, 20, withOthersOnA(0))
				assert.Less(t, busy, 0.25, "%s, %d each", names, each)
				assert.InDelta(t, 1, idle, 0.2, "%s, %d each", names, each)
			})
		}
	}
}

func TestOneFalseReportCostsLittle(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{Policy: upstream.ShortestQueue})
		g.steadily(10, 5, withOthersOnA(0))
		g.Report("A", 1_000_000)
		assert.InDelta(t, 1, g.steadily(10, 3, withOthersOnA(0)), 0.15)
	})
}

func TestFailureDoesNotHideABusyMember(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Policy: upstream.ShortestQueue})
		held := g.streams("A", 1)
		for range 5 {
			g.Report("A", 100)
			g.Report("B", 0)
		}
		held[0].Done(upstream.Failure)
		for range 10 {
			l := g.acquire(rota.NoKey)
			assert.Equal(t, "B", l.Value())
			l.Responded()
		}
	})
}

func TestLeasesAreNotSubtractedFromAQueue(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Policy: upstream.ShortestQueue})
		g.streams("A", 10)
		g.streams("B", 11)
		g.ReportWaiting("A", 3)
		g.ReportWaiting("B", 0)
		g.ReportWaiting("unknown", 0)
		lease{}.ReportWaiting(0)
		assert.Equal(t, "B", g.acquire(rota.NoKey).Value())
	})
}

func TestUtilizationDividesTheWeight(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	for name, c := range map[string]struct {
		a, b   float64
		weight int     // of A
		want   float64 // A's part of the work
	}{
		"A is twice as busy":     {0.75, 0.35, 1, 1.0 / 3},
		"A is also heavier":      {0.75, 0.35, 2, 1.0 / 2},
		"both are nearly idle":   {0.03, 0.01, 1, 3.0 / 7},
		"in percent":             {80, 40, 1, 1.0 / 3},
		"A reports nonsense":     {math.NaN(), 0.5, 1, 1.0 / 2},
		"A reports far too much": {math.Inf(1), 0.5, 1, 1.0 / 9},
	} {
		for each, delta := range map[int]float64{1: 0.1, 50: 0.04} { // leases are whole, so one each is coarse
			synctest.Test(t, func(t *testing.T) {
				list := members("AB")
				list[0].Weight, list[1].Weight = c.weight, 1
				g := open(t, list, config{Policy: upstream.ShortestQueue})
				got := g.steadily(each, 2000/each, func(l lease) { l.ReportUtilization(map[string]float64{"A": c.a, "B": c.b}[l.Value()]) }) / 2
				assert.InDelta(t, c.want, got, delta, "%s, %d each", name, each)
			})
		}
	}
}

// Each member reports its utilization of the second before. A also has work of another caller.
func TestLateUtilizationsMakeNoSwings(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Policy: upstream.ShortestQueue})
		used := map[string]float64{"A": 0.9, "B": 0.1}
		for second := range 20 {
			next := map[string]float64{"A": 0.4}
			for range 4000 {
				l := g.acquire(rota.NoKey)
				l.ReportUtilization(used[l.Value()])
				l.Done(upstream.Success)
				next[l.Value()] += 0.8 / 4000
			}
			if used = next; second >= 10 {
				assert.InDelta(t, 0.73, used["A"], 0.05, "an even split would make it 0.8")
			}
		}
	})
}

func TestIdleMemberThatFailsDoesNotGainByItsUtilization(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{Policy: upstream.ShortestQueue, Ejection: noEjection})
		for range 3000 {
			l := g.acquire(rota.NoKey)
			l.ReportUtilization(map[string]float64{"B": 0.5, "C": 0.5}[l.Value()])
			l.Done(map[string]upstream.Outcome{"A": upstream.Failure}[l.Value()])
		}
		assert.Less(t, int(g.Stats()[0].Picks), 900)
	})
}

func TestGroupFollowsTheKindOfReportThatCameLast(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Policy: upstream.ShortestQueue})
		g.ReportUtilization("unknown", 1)
		lease{}.ReportUtilization(1)
		g.ReportUtilization("A", 0)
		g.ReportUtilization("B", 1)
		assert.Less(t, g.reported(map[string]int{"A": 20, "B": 1}, "")["A"], 500)
	})
}
