package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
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

type rules = upstream.Rules[string]

// only returns the group limited to the members with these IDs.
func (r rig) only(ids string) rig {
	return r.with(rules{Only: func(m member) bool { return strings.Contains(ids, m.ID) }})
}

func (r rig) with(rules rules) rig { return rig{r.With(rules), r.t} }

func TestOnlyIsABoundaryOnEveryAttempt(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.MaxAttempts, cfg.Hedge = 9, upstream.Hedge{Ratio: 1, Delay: ms}
		r := open(t, withBackups("ABCDEF"), cfg)
		r.shares(100)
		for i := range 30 {
			l, err := r.only("BCF").only("ABF").AcquireSession(t.Context(), sessionOn("A", i))
			if i%2 == 0 {
				l.Done(upstream.Canceled)
				l, err = r.only("BF").Acquire(t.Context(), rota.IntKey(uint64(i)))
			}
			var tried []string
			for ; err == nil; l, err = l.Retry(t.Context(), upstream.Unreachable) {
				tried = append(tried, l.Value())
			}
			l.Done(upstream.Unreachable)
			assert.ElementsMatch(t, []string{"B", "F"}, tried, "also as a last resort")
		}
		first := r.only("CD").acquire(rota.NoKey)
		second, _, err := first.Duplicate(t.Context())
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"C", "D"}, []string{first.Value(), second.Value()})
		_, err = r.only("A").TryAcquireOther(rota.NoKey, []string{"A"})
		assert.ErrorIs(t, err, rota.ErrNoNodes)
		_, err = r.only("").Acquire(t.Context(), rota.NoKey)
		assert.ErrorIs(t, err, rota.ErrNoNodes)
	})
}

func TestAllowedMembersShareByThePolicyAndTakeNoTurns(t *testing.T) {
	t.Parallel()
	list := members("ABCDE")
	list[1].Weight, list[4].Priority = 3, 1
	r, counts := open(t, list, config{}), map[string]map[string]int{}
	for range 120 {
		for _, ids := range []string{"AB", "BCE", "E", "ABCDE"} {
			if counts[ids] == nil {
				counts[ids] = map[string]int{}
			}
			for id := range r.only(ids).shares(1) {
				counts[ids][id]++
			}
		}
	}
	assert.Equal(t, map[string]map[string]int{
		"AB": {"A": 30, "B": 90}, "BCE": {"B": 90, "C": 30}, "E": {"E": 120}, "ABCDE": {"A": 20, "B": 60, "C": 20, "D": 20},
	}, counts)
}

func TestKeysAreStableAndSpreadUnderOnly(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		r, counts := open(t, members("ABCDEFGH"), cfg), map[string]int{}
		for key := range uint64(900) {
			l := r.only("ABC").acquire(rota.IntKey(key))
			l.Done(upstream.Success)
			again := r.only("ABC").acquire(rota.IntKey(key))
			again.Done(upstream.Success)
			require.Equal(t, l.Value(), again.Value())
			counts[l.Value()]++
		}
		for _, id := range []string{"A", "B", "C"} {
			assert.InDelta(t, 300, counts[id], 60)
		}
	}, upstream.Hash, upstream.Consistent, upstream.Rendezvous)
}

func TestOnlyLeavesASharedPickerItsWholeList(t *testing.T) {
	t.Parallel()
	shared := rota.NewAtomic[*node](nil)
	r := open(t, members("ABCD"), config{NewPicker: func() rota.Picker[*node] { return shared }})
	assert.Equal(t, map[string]int{"B": 8}, r.only("B").shares(8))
	assert.Equal(t, map[string]int{"A": 2, "B": 2, "C": 2, "D": 2}, r.shares(8))
}

func TestWaiterUnderOnlyBlocksNobodyAndFollowsTheValues(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABC"), config{MaxInFlight: 1})
		held := []lease{r.only("A").acquire(rota.NoKey), r.only("B").acquire(rota.NoKey)}
		got := make(chan string, 1)
		go func() {
			l, _ := r.With(rules{Only: func(m member) bool { return m.Value == "A" }}).Acquire(t.Context(), rota.NoKey)
			got <- l.Node().ID()
		}()
		synctest.Wait()
		assert.Equal(t, map[string]int{"C": 3}, r.shares(3))
		require.NoError(t, r.Update([]member{{ID: "A", Value: "B"}, {ID: "B", Value: "A"}, {ID: "C", Value: "C"}}))
		held[0].Done(upstream.Success)
		synctest.Wait()
		assert.Empty(t, got)
		held[1].Done(upstream.Success)
		assert.Equal(t, "B", <-got)
	})
}

func TestCriticalityOrdersTheQueueAndDecidesWhoMustLeaveIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("A"), config{MaxInFlight: 1, MaxQueue: 4})
		held, order := r.acquire(rota.NoKey), make(chan string, 9)
		for i, criticality := range []int{-1, 0, -1, 5, 0, -1, 9} {
			go func() {
				g := []rig{r, r.only("A")}[i%2].with(rules{Criticality: criticality})
				l, err := g.Acquire(t.Context(), rota.NoKey)
				order <- fmt.Sprint(i, map[bool]string{true: " refused"}[errors.Is(err, upstream.ErrFull)])
				l.Done(upstream.Success)
			}()
			synctest.Wait()
		}
		held.Done(upstream.Success)
		for _, want := range []string{"2 refused", "5 refused", "0 refused", "6", "3", "1", "4"} {
			assert.Equal(t, want, <-order)
		}
	})
}

func TestRulesOverrideOnlyWhatTheySet(t *testing.T) {
	t.Parallel()
	r := open(t, members("ABCDEF"), config{})
	attempts := func(g rig) (n int) {
		_ = g.Do(t.Context(), rota.NoKey, func(context.Context, string) (upstream.Outcome, error) { n++; return upstream.Failure, io.EOF })
		return n
	}
	view := r.with(rules{Criticality: 1})
	require.NoError(t, view.Close())
	assert.Equal(t, []int{3, 5, 1}, []int{attempts(view), attempts(r.with(rules{MaxAttempts: 5}).only("ABCDEF")), attempts(r.with(rules{MaxAttempts: 5}).with(rules{MaxAttempts: 1}))})
	require.NoError(t, r.Reconfigure(config{MaxAttempts: 2}))
	assert.Equal(t, 2, attempts(view))
}

func TestOneTenantsFailuresDoNotEjectAMemberThatServesOthers(t *testing.T) {
	t.Parallel()
	for _, othersWork := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r := open(t, members("ABCD"), config{})
			r.only("BC").shares(1) // so that all four are peers
			for range 200 {
				r.only("AB").acquire(rota.NoKey).Done(upstream.Failure)
				map[bool]rig{true: r, false: r.only("CD")}[othersWork].shares(1)
			}
			assert.Equal(t, othersWork, r.ejections() == 0)
		})
	}
}

func TestRetryForOutlastsARestartWithFewDials(t *testing.T) {
	t.Parallel()
	for name, listed := range map[string]bool{"it refuses": true, "it is not listed": false} {
		synctest.Test(t, func(t *testing.T) {
			r, began := open(t, members("A"), config{}), time.Now()
			if !listed {
				require.NoError(t, r.Update(nil))
				time.AfterFunc(3*time.Second, func() { assert.NoError(t, r.Update(members("A"))) })
			}
			var dials atomic.Int64
			work := func(context.Context, string) (upstream.Outcome, error) {
				if time.Since(began) < 3*time.Second {
					dials.Add(1)
					return upstream.Unreachable, io.EOF
				}
				time.Sleep(time.Second)
				return upstream.Success, nil
			}
			var callers sync.WaitGroup
			for range 100 {
				callers.Go(func() {
					assert.NoError(t, r.With(rules{RetryFor: time.Minute}).Do(t.Context(), rota.NoKey, work), name)
				})
			}
			assert.Error(t, r.With(rules{RetryFor: time.Second}).Do(t.Context(), rota.NoKey, work))
			assert.Equal(t, time.Second, time.Since(began))
			callers.Wait()
			assert.Less(t, time.Since(began), 4600*ms, name)
			assert.LessOrEqual(t, dials.Load(), int64(101+30), name)
			assert.Zero(t, r.inFlight())
		})
	}
}

func TestRetryForOutlastsTheFullQueueAfterARestart(t *testing.T) {
	t.Parallel()
	for _, listed := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r, began := open(t, members("A"), config{RetryFor: 10 * time.Second, MaxInFlight: 4, MaxQueue: 10}), time.Now()
			if !listed {
				require.NoError(t, r.Update(nil))
				time.AfterFunc(3*time.Second, func() { assert.NoError(t, r.Update(members("A"))) })
			}
			work := func(ctx context.Context, _ string) (upstream.Outcome, error) {
				if time.Since(began) < 3*time.Second {
					return upstream.Unreachable, io.EOF
				}
				return after(ctx, 10*ms, upstream.Success)
			}
			var callers sync.WaitGroup
			for range 200 {
				callers.Go(func() { assert.NoError(t, r.Do(t.Context(), rota.NoKey, work)) })
				time.Sleep(10 * ms)
			}
			callers.Wait()
		})
	}
}

func TestRetryForOutlastsHedgesThatReachNobody(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("AB"), config{RetryFor: 10 * time.Second, Hedge: upstream.Hedge{Ratio: 0.5, Delay: 20 * ms}})
		r.traffic(100, ms, quick, nil)
		back := time.Now().Add(2 * time.Second)
		require.NoError(t, r.Do(t.Context(), rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
			if time.Now().Before(back) {
				return after(ctx, 100*ms, upstream.Unreachable)
			}
			return upstream.Success, nil
		}))
		assert.Positive(t, r.Totals().Hedges)
	})
}

func TestRetryForEndsWithTheContextOrTheGroupAndSparesWorkThatArrived(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := open(t, members("AB"), config{RetryFor: time.Hour}), time.Now()
		outcomes := []upstream.Outcome{upstream.Failure}
		work := func(context.Context, string) (upstream.Outcome, error) {
			outcomes = append(outcomes, upstream.Unreachable)
			return outcomes[len(outcomes)-2], io.EOF
		}
		require.ErrorIs(t, r.Do(t.Context(), rota.NoKey, work), upstream.ErrNoRetry)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, r.Do(ctx, rota.NoKey, work), context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { assert.NoError(t, r.Close()) })
		require.ErrorIs(t, r.Do(t.Context(), rota.NoKey, work), upstream.ErrClosed)
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestRulesAllocateOnlyTheirGroup(t *testing.T) {
	r := open(t, numbered(100), config{})
	even := rules{Only: func(m member) bool { return m.ID[0]%2 == 0 }}
	const runs = 2000 // the count includes what the watch for hangs allocates once for each member
	assert.LessOrEqual(t, testing.AllocsPerRun(runs, func() { r.with(even).acquire(rota.NoKey).Done(upstream.Success) }), 1.0)
}

func BenchmarkWith(b *testing.B) {
	for _, size := range []int{16, 1000} {
		g, err := upstream.New(numbered(size), config{})
		require.NoError(b, err)
		for _, c := range []struct {
			name string
			with func() *group
		}{
			{"no rules", func() *group { return g }},
			{"Criticality", func() *group { return g.With(rules{Criticality: 1}) }},
			{"Only", func() *group { return g.With(rules{Only: func(m member) bool { return m.ID[0]%2 == 0 }}) }},
		} {
			b.Run(fmt.Sprintf("members=%d/%s", size, c.name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					l, _ := c.with().TryAcquire(rota.NoKey)
					l.Done(upstream.Success)
				}
			})
		}
		require.NoError(b, g.Close())
	}
}

func ExampleRules() {
	group, _ := upstream.New([]upstream.Member[string]{{ID: "a", Value: "stable"}, {ID: "b", Value: "canary"}}, upstream.Config[string]{})
	defer group.Close()

	canary := group.With(upstream.Rules[string]{Only: func(m upstream.Member[string]) bool { return m.Value == "canary" }})
	lease, _ := canary.Acquire(context.Background(), rota.NoKey)
	defer lease.Done(upstream.Success)
	fmt.Println(lease.Node().ID())
	// Output: b
}

func TestOneTenantCannotFillTheQueue(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1, MaxQueue: 3})
		results := make(chan string, 8)
		for i, id := range []string{"A", "A", "A", "A", "B", "B", "B"} {
			tenant := g.With(upstream.Rules[string]{Only: func(m member) bool { return m.ID == id }})
			go func() {
				if _, err := tenant.Acquire(t.Context(), rota.NoKey); errors.Is(err, upstream.ErrFull) {
					results <- fmt.Sprint(id, i)
				}
			}()
			synctest.Wait()
		}
		require.Len(t, results, 2)
		assert.Equal(t, []string{"A3", "B6"}, []string{<-results, <-results})
	})
}

func TestPanicInOnlyStaysWithItsWaiter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("A"), config{MaxInFlight: 1})
		held := g.acquire(rota.NoKey)
		var broken atomic.Bool
		var waiter sync.WaitGroup
		waiter.Go(func() {
			route := g.With(upstream.Rules[string]{Only: func(member) bool {
				if broken.Load() {
					panic("bad rule")
				}
				return true
			}})
			assert.PanicsWithValue(t, "bad rule", func() { _, _ = route.Acquire(t.Context(), rota.NoKey) })
		})
		synctest.Wait()
		broken.Store(true)
		assert.NotPanics(t, func() { held.Done(upstream.Success) })
		waiter.Wait()
		assert.Equal(t, "A", g.acquire(rota.NoKey).Value())
	})
}
