package rota_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/mix"
	"github.com/rota/rota/internal/testrig/lighter"
)

func consistent(weights []int) *rota.Consistent[int] {
	return rota.NewConsistent(span(0, len(weights)), strconv.Itoa, func(node int) int { return weights[node] })
}

// homes returns the nodes of the keys from 0 to n-1.
func homes(t *testing.T, p rota.Picker[int], n int) []int {
	nodes := make([]int, n)
	for i := range nodes {
		nodes[i] = pick(t, p, rota.IntKey(uint64(i)))
	}
	return nodes
}

// Caches depend on where keys land, so these values can never change.
func TestConsistentKeysLandWhereTheyAlwaysHave(t *testing.T) {
	weights := span(1, 100)
	assert.Equal(t, []int{59, 42, 66, 53, 67, 84, 72, 91}, homes(t, consistent(weights), 8))
	assert.Equal(t, uint64(0x1a4ba067ab1c728c), xxhash.Sum64String(fmt.Sprint(homes(t, consistent(weights), 100_000))))
}

// This is the documented method, followed slowly for one key at a time.
func TestConsistentGivesASlotToItsEarliestDraw(t *testing.T) {
	weights := []int{1, 3, 2, 1}
	for key, got := range homes(t, consistent(weights), 12) {
		hash, _ := rota.IntKey(uint64(key)).Hash()
		var times []*big.Rat
		for node, w := range weights {
			seed, k := xxhash.Sum64String(strconv.Itoa(node)), uint64(0)
			for mix.Stream(seed, k)>>46 != hash>>46 {
				k++
			}
			times = append(times, big.NewRat(int64(k<<32|mix.Stream(seed, k)&math.MaxUint32), int64(w)))
		}
		assert.Equal(t, slices.Index(times, slices.MinFunc(times, (*big.Rat).Cmp)), got, "key %d", key)
	}
}

func TestEleventhNodeTakesAnEleventhOfTheKeys(t *testing.T) {
	p := rota.NewConsistent(span(0, 10), strconv.Itoa, nil)
	before := homes(t, p, 110_000)
	p.Update(span(0, 11))
	moved := 0
	for key, node := range homes(t, p, 110_000) {
		if node != before[key] {
			require.Equal(t, 10, node)
			moved++
		}
	}
	assert.InDelta(t, 10_000, moved, 400)
}

func TestNoKeyMovesBetweenUnchangedNodesInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	weights, nodes := span(1, 12), span(0, 12)
	p := rota.NewConsistent(nodes, strconv.Itoa, func(node int) int { return weights[node] })
	before := homes(t, p, 20_000)
	for _, weight := range []int{0, 5, 40, 0, math.MaxInt, 1} {
		changed := random.IntN(len(weights))
		weights[changed] = weight
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		p.Update(nodes)
		after := homes(t, p, len(before))
		for key := range after {
			if before[key] != after[key] && before[key] != changed && after[key] != changed {
				t.Fatalf("key %d moved from %d to %d when %d changed", key, before[key], after[key], changed)
			}
		}
		before = after
	}
}

func TestConsistentPeakLoadIsNearFair(t *testing.T) {
	lighter.Skip(t)
	const keys = 2_000_000
	for n, limit := range map[int]float64{8: 1.03, 100: 1.10} {
		for _, pattern := range [][]int{{1, 1}, {1, 3}} {
			weights, counts := slices.Repeat(pattern, n/2), make([]float64, n)
			for _, node := range homes(t, consistent(weights), keys) {
				counts[node]++
			}
			for node, count := range counts {
				assert.Less(t, count/keys*sum(weights)/float64(weights[node]), limit, "%d nodes, weights %v", n, pattern)
			}
		}
	}
}

func TestFirstOfTwoNodesWithOneIDCounts(t *testing.T) {
	p := rota.NewConsistent([]int{11, 21}, func(node int) string { return strconv.Itoa(node % 10) }, nil)
	assert.Equal(t, []int{11}, slices.Compact(homes(t, p, 100)))
	p.Update([]int{21, 11})
	assert.Equal(t, []int{21}, slices.Compact(homes(t, p, 100)))
}
