package rendezvous

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// byDefinition has no shortcut.
func byDefinition(seeds []uint64, weights []float64, key uint64) (first int) {
	equal := slices.Min(weights) == slices.Max(weights)
	for i, seed := range seeds {
		draw, least := Draw(key, seed), Draw(key, seeds[first])
		if equal && draw < least || !equal && Score(draw, weights[i]) < Score(least, weights[first]) {
			first = i
		}
	}
	return first
}

// eachScanner skips a scanner that the processor lacks, so that the output shows it was not tested.
func eachScanner(t *testing.T, test func(*testing.T, scanner)) {
	for s, name := range []string{portable: "portable", avx2: "AVX2", avx512: "AVX-512"} {
		t.Run(name, func(t *testing.T) {
			if scanner(s) > bestScanner() {
				t.Skip("this processor or build has no", name)
			}
			test(t, scanner(s))
		})
	}
}

func check(t *testing.T, s scanner, seeds []uint64, weights []float64, keys ...uint64) {
	t.Helper()
	l := newList(seeds, weights, s)
	for _, key := range keys {
		if got, want := l.First(key), byDefinition(seeds, weights, key); got != want {
			t.Fatalf("got %d, want %d, for the key %d, seeds %v and weights %v", got, want, key, seeds, weights)
		}
	}
}

func eachList(random *rand.Rand, f func(seeds []uint64, weights []float64)) {
	lengths := []int{127, 128, 129, 1003}
	for n := range 70 {
		lengths = append(lengths, n+1)
	}
	for _, n := range lengths {
		for _, choices := range [][]float64{{3}, {1, 2, 3, 4}, {1, 1, 1, 1000}, {1, math.MaxInt64}, {1 << 40, 1<<40 + 1}} {
			seeds, weights := make([]uint64, n), make([]float64, n)
			for i := range n {
				seeds[i], weights[i] = random.Uint64(), choices[random.IntN(len(choices))]
			}
			f(seeds, weights)
		}
	}
}

func TestEveryScannerAgreesWithTheDefinition(t *testing.T) { eachScanner(t, testRandomDraws) }

func testRandomDraws(t *testing.T, s scanner) {
	random, keys := rand.New(rand.NewPCG(1, 2)), make([]uint64, 40)
	eachList(random, func(seeds []uint64, weights []float64) {
		for i := range keys {
			keys[i] = random.Uint64()
		}
		check(t, s, seeds, weights, keys...)
	})
}

func TestLongListsLeaveFewBitsForTheDraw(t *testing.T) {
	eachScanner(t, func(t *testing.T, s scanner) {
		random := rand.New(rand.NewPCG(5, 6))
		for _, n := range []int{mostDrawsWithAVX2 - 1, mostDrawsWithAVX2, mostDrawsWithAVX2 + 1} {
			seeds := make([]uint64, n)
			for i := range seeds {
				seeds[i] = random.Uint64()
			}
			check(t, s, seeds, slices.Repeat([]float64{1}, n), 1, 2, 3, 4, 5, 6, 7, 8)
		}
	})
}

// A scan that never decided would give the right nodes too, but slowly.
func TestVectorScansDecideUsualPicks(t *testing.T) {
	eachScanner(t, func(t *testing.T, s scanner) {
		random := rand.New(rand.NewPCG(7, 8))
		eachList(random, func(seeds []uint64, weights []float64) {
			if l := newList(seeds, weights, s); l.weights == nil && l.blocks != nil {
				_, decided := scanDraws(s, l.blocks, random.Uint64())
				require.True(t, decided, "with %d nodes", len(seeds))
			}
		})
	})
}

// seedFor returns the seed that has the given draw for the key 0, by undoing each step of the hash.
func seedFor(draw uint64) uint64 {
	n := (draw ^ draw>>31 ^ draw>>62) * 0x319642b2d24d8ec3
	n = (n ^ n>>27 ^ n>>54) * 0x96de1b173f119089
	return (n ^ n>>30 ^ n>>60) - 0x9e3779b97f4a7c15
}

// By chance, two draws would share their top bits once in millions of picks.
func TestDrawsThatAreCloseEqualOrExtreme(t *testing.T) { eachScanner(t, testChosenDraws) }

func testChosenDraws(t *testing.T, s scanner) {
	random := rand.New(rand.NewPCG(3, 4))
	require.EqualValues(t, 12345, Draw(0, seedFor(12345)))
	eachList(random, func(seeds []uint64, weights []float64) {
		for _, base := range []uint64{0, 1 << 33, random.Uint64() >> 14} {
			for _, spread := range []uint64{1, 1 << 11, 1 << 33, 1 << 35, 1 << 39, 1 << 43} {
				near := slices.Clone(seeds)
				for range 3 {
					near[random.IntN(len(near))] = seedFor(base + random.Uint64N(spread))
				}
				check(t, s, near, weights, 0)
			}
		}
		for i := range seeds { // even these must beat the nodes that fill up the last block
			seeds[i] = seedFor(math.MaxUint64 - random.Uint64N(1<<34))
		}
		check(t, s, seeds, weights, 0)
	})
}
