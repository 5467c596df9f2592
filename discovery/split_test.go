package discovery_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

type urls = []upstream.Member[*url.URL]

// podsOf returns n members whose IDs begin with the letter.
func podsOf(letter string, n int) urls {
	list := make(urls, n)
	for i := range list {
		list[i].ID = fmt.Sprint(letter, i)
	}
	return list
}

// A script is a feed that publishes each list it is sent, and returns each error.
type script chan any

func scripted(steps ...any) script {
	s := make(script, 10)
	for _, step := range steps {
		s <- step
	}
	return s
}

func (s script) send(step any) { s <- step; synctest.Wait() }

func (s script) feed(ctx context.Context, publish func(urls) error) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case step := <-s:
			list, ok := step.(urls)
			if !ok {
				err, _ := step.(error)
				return err
			}
			if err := publish(list); err != nil {
				return err
			}
		}
	}
}

func newSplit(t *testing.T, stable, canary script, stableShare, canaryShare int) *discovery.Split[*url.URL] {
	split, err := discovery.NewSplit(map[string]discovery.Feed[*url.URL]{"stable": stable.feed, "canary": canary.feed},
		map[string]int{"stable": stableShare, "canary": canaryShare})
	require.NoError(t, err)
	return split
}

// canaryPercent returns how much of the work goes to members whose IDs begin with c.
func (w *watch) canaryPercent(t *testing.T) float64 {
	const picks = 10_000
	var count float64
	for i := range picks {
		l, err := w.group.TryAcquire(rota.StringKey(fmt.Sprint(i)))
		require.NoError(t, err)
		if l.Node().ID()[0] == 'c' {
			count++
		}
		l.Done(upstream.Success)
	}
	return 100 * count / picks
}

func (w *watch) weights() map[string]int {
	weights := map[string]int{}
	for _, m := range w.group.Members() {
		if !m.Draining && !m.NotReady {
			weights[m.ID] = m.Weight
		}
	}
	return weights
}

func TestSharesHoldWhateverTheNumbersOfPods(t *testing.T) {
	t.Parallel()
	for _, policy := range []upstream.Policy{upstream.Weighted, upstream.Consistent, upstream.LeastLoaded} {
		synctest.Test(t, func(t *testing.T) {
			stable, canary := scripted(podsOf("s", 1)), scripted(podsOf("c", 1))
			split := newSplit(t, stable, canary, 90, 10)
			w, err := startFollow(t, split.Feed(), policy)
			require.NoError(t, err)
			for _, pods := range [][2]int{{2, 7}, {20, 1}, {499, 97}} {
				stable.send(podsOf("s", pods[0]))
				canary.send(podsOf("c", pods[1]))
				assert.InDelta(t, 10, w.canaryPercent(t), 1.5, "%s %v", policy, pods)
			}
			require.NoError(t, split.SetShares(map[string]int{"stable": 1, "canary": 3}))
			assert.InDelta(t, 75, w.canaryPercent(t), 2.5, policy)
		})
	}
}

func TestSplitWeights(t *testing.T) {
	t.Parallel()
	type weights = map[string]int
	for name, c := range map[string]struct {
		stable, canary urls
		canaryShare    int
		want           weights
	}{
		"are the smallest":  {podsOf("s", 3), podsOf("c", 2), 10, weights{"s0": 6, "s1": 6, "s2": 6, "c0": 1, "c1": 1}},
		"within a feed":     {urls{{ID: "s0", Weight: 200}, {ID: "s1", Weight: 100}}, podsOf("c", 1), 10, weights{"s0": 6, "s1": 3, "c0": 1}},
		"an empty feed":     {podsOf("s", 2), urls{}, 10, weights{"s0": 1, "s1": 1}},
		"a share of 0":      {podsOf("s", 2), podsOf("c", 1), 0, weights{"s0": 1, "s1": 1}},
		"some take no work": {urls{{ID: "s0"}, {ID: "s1", Draining: true}, {ID: "s2", NotReady: true}}, podsOf("c", 1), 10, weights{"s0": 9, "c0": 1}},
		"an ID in both":     {urls{{ID: "s0"}, {ID: "x"}}, urls{{ID: "x"}}, 10, weights{"s0": 9, "x": 11}},
		"drained in one":    {urls{{ID: "s0"}, {ID: "x"}}, urls{{ID: "x"}}, 0, weights{"s0": 1, "x": 1}},
		"each priority":     {urls{{ID: "s0"}, {ID: "s1", Priority: 1}}, podsOf("c", 1), 10, weights{"s0": 9, "c0": 1, "s1": 1}},
		"are never 0":       {urls{{ID: "s0", Weight: 1<<31 - 1}, {ID: "s1"}}, urls{}, 10, weights{"s0": 1<<30 - 1, "s1": 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			w, err := startFollow(t, newSplit(t, scripted(c.stable), scripted(c.canary), 90, c.canaryShare).Feed(), "")
			require.NoError(t, err, name)
			synctest.Wait()
			assert.InDeltaMapValues(t, c.want, w.weights(), map[bool]float64{true: 1}[name == "are never 0"], name)
		})
	}
}

func TestSplitStartsOnlyWithEveryFeedThatHasAShare(t *testing.T) {
	t.Parallel()
	for want, canary := range map[string][]any{"deadline exceeded": {}, `"canary": typo`: {errors.New("typo")}, "without a list": {nil}} {
		synctest.Test(t, func(t *testing.T) {
			w, err := startFollow(t, newSplit(t, scripted(podsOf("s", 1)), scripted(canary...), 9, 1).Feed(), "")
			assert.ErrorContains(t, err, want)
			assert.Empty(t, w.ids())
			w, err = startFollow(t, newSplit(t, scripted(podsOf("s", 1)), scripted(canary...), 9, 0).Feed(), "")
			assert.NoError(t, err)
			assert.Equal(t, "s0", w.ids())
		})
	}
}

func TestFailingFeedKeepsItsListAndStopsNoOther(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]any{
		"away": errors.New("away"), "duplicate": urls{{ID: "c"}, {ID: "c"}}, "negative weight": urls{{ID: "c", Weight: -1}}, "empty ID": urls{{}},
	} {
		synctest.Test(t, func(t *testing.T) {
			stable, canary := scripted(podsOf("s", 1)), scripted(podsOf("c", 1))
			w, err := startFollow(t, newSplit(t, stable, canary, 9, 1).Feed(), "")
			require.NoError(t, err)
			canary.send(fault)
			stable.send(podsOf("s", 2))
			assert.Equal(t, "c0 s0 s1", w.ids())
			assert.ErrorContains(t, w.Refresh(), want)
			assert.Equal(t, 1, w.logged(`the feed \"canary\"`))

			canary.send(podsOf("c", 2))
			time.Sleep(time.Second)
			assert.Equal(t, "c0 c1 s0 s1", w.ids())
			assert.NoError(t, w.Refresh())
		})
	}
}

func TestRefusedSharesLeaveTheOldOnes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		stable := scripted(podsOf("s", 1))
		split := newSplit(t, stable, scripted(podsOf("c", 1), nil), 1, 1)
		w, err := startFollow(t, split.Feed(), upstream.Atomic)
		require.NoError(t, err)
		for want, shares := range map[string]map[string]int{
			"but the feeds are":   {"stable": 1, "canery": 1},
			"must be from 0":      {"stable": 1, "canary": -1},
			"no feed has a share": {"stable": 0, "canary": 0},
			"needs equal weights": {"stable": 9, "canary": 1},
		} {
			assert.ErrorContains(t, split.SetShares(shares), want)
			assert.NoError(t, w.Refresh(), "the feed is not failing")
		}
		stable.send(podsOf("t", 1))
		assert.Equal(t, map[string]int{"c0": 1, "t0": 1}, w.weights())
		_, err = startFollow(t, split.Feed(), "")
		assert.ErrorContains(t, err, "already running")
	})
}

func ExampleSplit() {
	fixed := func(ids ...string) discovery.Feed[string] { // in place of discovery.Kubernetes
		return func(_ context.Context, publish func([]upstream.Member[string]) error) error {
			var members []upstream.Member[string]
			for _, id := range ids {
				members = append(members, upstream.Member[string]{ID: id})
			}
			return publish(members)
		}
	}
	split, _ := discovery.NewSplit(
		map[string]discovery.Feed[string]{"stable": fixed("old-1", "old-2", "old-3"), "canary": fixed("new-1")},
		map[string]int{"stable": 90, "canary": 10})

	group, _ := upstream.New(nil, upstream.Config[string]{})
	defer group.Close()
	watcher, err := discovery.Follow(context.Background(), group, split.Feed(), discovery.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer watcher.Close()

	fmt.Println(split.SetShares(map[string]int{"stable": 50, "canary": 50}))
	for _, member := range group.Members() {
		fmt.Println(member.ID, member.Weight)
	}
	// Output:
	// <nil>
	// new-1 3
	// old-1 1
	// old-2 1
	// old-3 1
}

// A gRPC resolver runs its feed again when its client wakes, which may be hours later.
func TestASplitThatRunsAgainUsesAnOldListOnlyIfItsFeedGivesNoOther(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step       any
		ids, stale string
	}{
		"it lists":         {podsOf("d", 1), "d0 t0", "^$"},
		"it fails":         {errors.New("away"), "c0 t0", "away"},
		"its list is bad":  {urls{{ID: "d"}, {ID: "d"}}, "c0 t0", "duplicate"},
		"it ends silently": {nil, "c0 t0", "^$"},
	} {
		synctest.Test(t, func(t *testing.T) {
			stable, canary := scripted(podsOf("s", 1)), scripted(podsOf("c", 1))
			feed := newSplit(t, stable, canary, 9, 1).Feed()
			w, err := startFollow(t, feed, "")
			require.NoError(t, err)
			require.NoError(t, w.Close())

			stable <- podsOf("t", 1)
			began := time.Now()
			time.AfterFunc(100*time.Millisecond, func() { canary <- c.step })
			w, err = startFollow(t, feed, "")
			require.NoError(t, err, name)
			synctest.Wait()
			assert.Equal(t, 100*time.Millisecond, time.Since(began), name)
			assert.Equal(t, c.ids, w.ids(), name)
			assert.Regexp(t, c.stale, w.group.ListStats().Error, name)
		})
	}
}

func TestASilentFeedDoesNotHoldBackASplitThatRunsAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		stable, canary := scripted(podsOf("s", 1)), scripted(podsOf("c", 1))
		split := newSplit(t, stable, canary, 9, 1)
		w, err := startFollow(t, split.Feed(), "")
		require.NoError(t, err)
		require.NoError(t, w.Close())

		stable <- podsOf("t", 1)
		w, err = startFollow(t, split.Feed(), "")
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, "c0 t0", w.ids())
		assert.Contains(t, w.group.ListStats().Error, `"canary": it has sent no list`)

		canary.send(podsOf("d", 1))
		assert.Equal(t, "d0 t0", w.ids())
		assert.Empty(t, w.group.ListStats().Error)
	})
}
