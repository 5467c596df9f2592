package rota_test

import (
	"flag"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/internal/testrig/pickbench"
	"github.com/rota/rota/pickertest"
)

// TestMain fixes the seed of the property tests; -rapid.seed=0 asks for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A promise is what a picker guarantees about the order of its picks.
type promise int

const (
	exact   promise = iota // one global rotation
	sharded                // one rotation per shard
	random                 // even on average
)

type subject struct {
	name    string
	promise promise
	make    func(nodes []int, opts ...rota.Option) rota.Picker[int]
}

// subjects is every picker, for the tests of what rota promises beyond package pickertest.
var subjects = []subject{
	{"Mutex", exact, func(n []int, o ...rota.Option) rota.Picker[int] { return rota.NewMutex(n, o...) }},
	{"Atomic", exact, func(n []int, o ...rota.Option) rota.Picker[int] { return rota.NewAtomic(n, o...) }},
	{"Pow2", exact, func(n []int, o ...rota.Option) rota.Picker[int] { return rota.NewPow2(n, o...) }},
	{"Sharded", sharded, func(n []int, o ...rota.Option) rota.Picker[int] { return rota.NewSharded(n, o...) }},
	{"Hash", random, func(n []int, o ...rota.Option) rota.Picker[int] { return rota.NewHash(n, o...) }},
	{"Weighted", exact, func(n []int, o ...rota.Option) rota.Picker[int] { return rota.NewWeighted(n, nil, o...) }},
	{"Consistent", random, func(n []int, o ...rota.Option) rota.Picker[int] {
		return rota.NewConsistent(n, strconv.Itoa, nil, o...)
	}},
	{"Rendezvous", random, func(n []int, o ...rota.Option) rota.Picker[int] {
		return rota.NewRendezvous(n, strconv.Itoa, nil, o...)
	}},
	{"LeastLoaded", random, func(n []int, o ...rota.Option) rota.Picker[int] {
		return rota.NewLeastLoaded(n, func(int) float64 { return 0 }, o...)
	}},
}

func TestConformance(t *testing.T) {
	type options = []pickertest.Option
	turns, fewMoves := pickertest.ExactTurns(), pickertest.FewMoves()
	promises := map[string]options{
		"Atomic": {turns}, "Pow2": {turns}, "Mutex": {turns}, "Weighted": {turns},
		"Hash": {pickertest.StableKeys()}, "Consistent": {fewMoves}, "Rendezvous": {fewMoves},
	}
	for _, e := range pickbench.Own() {
		t.Run(e.Name, func(t *testing.T) {
			if e.Name == "Consistent" { // its many updates are slow, and other tests race them with picks
				lighter.Skip(t)
			}
			pickertest.Run(t, e.New, promises[e.Name]...)
		})
	}

	id, weight := func(node string) string { return node }, func(node string) int { return 1 + int(node[len(node)-1])%4 }
	t.Run("Weighted with weights", func(t *testing.T) {
		pickertest.Run(t, func(nodes []string) rota.Picker[string] { return rota.NewWeighted(nodes, weight) }, turns, pickertest.Weights(weight))
	})
	t.Run("Rendezvous with weights", func(t *testing.T) {
		pickertest.Run(t, func(nodes []string) rota.Picker[string] { return rota.NewRendezvous(nodes, id, weight) }, fewMoves, pickertest.Weights(weight))
	})
}

func each(t *testing.T, applies func(subject) bool, test func(*testing.T, subject)) {
	t.Helper()
	for _, s := range subjects {
		if applies(s) {
			t.Run(s.name, func(t *testing.T) { test(t, s) })
		}
	}
}

func all(subject) bool        { return true }
func isExact(s subject) bool  { return s.promise == exact }
func rotating(s subject) bool { return s.promise != random }

// span returns the nodes from, from+1, ... from+n-1.
func span(from, n int) []int {
	nodes := make([]int, n)
	for i := range nodes {
		nodes[i] = from + i
	}
	return nodes
}

func pick(t require.TestingT, p rota.Picker[int], key rota.Key) int {
	node, err := p.Pick(key)
	if err != nil {
		require.NoError(t, err)
	}
	return node
}

// tally counts the keyless picks of several goroutines, over nodes 0 to n-1.
func tally(t *testing.T, p rota.Picker[int], n, goroutines, picks int) []int {
	t.Helper()
	total := make([]int, n)
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			counts := make([]int, n)
			for range picks {
				node, err := p.Pick(rota.NoKey)
				if err != nil {
					t.Error(err)
					return
				}
				counts[node]++
			}
			mu.Lock()
			defer mu.Unlock()
			for node, count := range counts {
				total[node] += count
			}
		})
	}
	wg.Wait()
	return total
}

func spread(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

// slack is how far apart two nodes may be after the given picks per node.
func (s subject) slack(perNode int) int {
	switch s.promise {
	case exact:
		return 1
	case sharded:
		return max(runtime.GOMAXPROCS(0), runtime.NumCPU())
	default:
		return perNode/25 + int(12*math.Sqrt(float64(perNode)))
	}
}

func TestPickDoesNotAllocate(t *testing.T) {
	each(t, all, func(t *testing.T, s subject) {
		for _, n := range []int{0, 7, 16} {
			p := s.make(span(0, n))
			assert.Zero(t, testing.AllocsPerRun(100, func() {
				_, _ = p.Pick(rota.NoKey)
				_, _ = p.Pick(rota.StringKey("user-42"))
			}), "%d nodes", n)
		}
	})
}

func TestSharesStayEvenUnderContention(t *testing.T) {
	each(t, all, func(t *testing.T, s subject) {
		for n, picks := range map[int]int{1: 100, 7: 200_000, 16: 20_001, 101: 20_000} {
			picks = lighter.Count(picks)
			counts := tally(t, s.make(span(0, n)), n, 16, picks)
			assert.LessOrEqual(t, spread(counts), s.slack(16*picks/n), "%d nodes", n)
		}
	})
}

func TestUpdateDoesNotResetTheRotation(t *testing.T) {
	each(t, rotating, func(t *testing.T, s subject) {
		nodes := span(0, 3)
		p, counts := s.make(nodes), make([]int, 3)
		for range 300 {
			p.Update(nil)
			p.Update(nodes)
			counts[pick(t, p, rota.NoKey)]++
		}
		assert.LessOrEqual(t, spread(counts), s.slack(100), counts)
	})
}

func TestConcurrentUpdatesLoseNoTurn(t *testing.T) {
	each(t, rotating, func(t *testing.T, s subject) {
		p := s.make(span(0, 5))
		defer repeat(func() { p.Update(span(0, 5)) })()
		assert.LessOrEqual(t, spread(tally(t, p, 5, 4, 20_000)), s.slack(0))
	})
}

// repeat calls f over and over on another goroutine, until stop is called.
func repeat(f func()) (stop func()) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !stopped.Load() {
			f()
		}
	})
	return func() { stopped.Store(true); wg.Wait() }
}

func TestCounterOverflowKeepsTheRotation(t *testing.T) {
	each(t, isExact, func(t *testing.T, s subject) {
		for _, edge := range []uint64{1 << 31, 1 << 32, math.MaxUint64 / 3, 1 << 63} {
			counts := tally(t, s.make(span(0, 3), rota.StartAt(edge-3)), 3, 1, 6)
			assert.Equal(t, []int{2, 2, 2}, counts, "across %d", edge)
		}
	})
	each(t, rotating, func(t *testing.T, s subject) {
		for back := range uint64(6) {
			for _, count := range tally(t, s.make(span(0, 3), rota.StartAt(math.MaxUint64-back)), 3, 1, 6) {
				assert.InDelta(t, 2, count, float64(s.slack(2)), "across 2^64")
			}
		}
	})
}

func TestExactPickersFollowTheModel(t *testing.T) {
	each(t, isExact, func(t *testing.T, s subject) {
		rapid.Check(t, func(t *rapid.T) {
			lists := rapid.SliceOfN(rapid.Int(), 0, 33)
			nodes, ticket := lists.Draw(t, "nodes"), rapid.Uint64().Draw(t, "start")
			p := s.make(nodes, rota.StartAt(ticket))
			t.Repeat(map[string]func(*rapid.T){
				"update": func(t *rapid.T) {
					nodes = lists.Draw(t, "nodes")
					p.Update(nodes)
				},
				"pick": func(t *rapid.T) {
					node, err := p.Pick(rota.StringKey(rapid.String().Draw(t, "key")))
					if len(nodes) == 0 {
						require.ErrorIs(t, err, rota.ErrNoNodes)
						return
					}
					require.NoError(t, err)
					require.Equal(t, nodes[ticket%uint64(len(nodes))], node)
					ticket++
				},
			})
		})
	})
}
