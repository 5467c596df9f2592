package rota

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/internal/testrig/lighter"
)

// BenchmarkSlotBalance reports the busiest node's slots over its fair share, as
// the median over one set of IDs per iteration.
func BenchmarkSlotBalance(b *testing.B) {
	for _, n := range []int{8, 100, 1000, 10_000} {
		for _, weights := range [][2]uint64{{1, 1}, {1, 3}} {
			b.Run(fmt.Sprintf("nodes=%d/weights=%d:%d", n, weights[0], weights[1]), func(b *testing.B) {
				total := float64(uint64(n/2) * (weights[0] + weights[1]))
				var peaks []float64
				for b.Loop() {
					claimants, load := make([]claimant, n), make([]float64, n)
					for i := range claimants {
						id := fmt.Sprintf("10.%d.%d.%d:80", len(peaks), i/256, i%256)
						claimants[i] = claimant{StringKey(id).hash, weights[i%2]}
					}
					for _, owner := range raceForSlots[uint16](claimants) {
						load[owner] += total / slotCount / float64(claimants[owner].weight)
					}
					peaks = append(peaks, slices.Max(load))
				}
				slices.Sort(peaks)
				b.ReportMetric(peaks[len(peaks)/2], "peak/fair")
			})
		}
	}
}

func TestTableIsAsNarrowAsTheListAllowsAndOwnersAreTheSame(t *testing.T) {
	lighter.Skip(t)
	for n, wantBytes := range map[int]int{1: 0, 256: 1, 257: 2, 1 << 16: 2, 1<<16 + 1: 4} {
		claimants := make([]claimant, n)
		for i := range claimants {
			claimants[i] = claimant{IntKey(uint64(i)).hash, 1}
		}
		table := newSlotTable(claimants)
		assert.Equal(t, []bool{wantBytes == 1, wantBytes == 2, wantBytes == 4}, []bool{table.narrow != nil, table.medium != nil, table.wide != nil})
		for slot, owner := range raceForSlots[uint32](claimants) {
			if got := table.ownerOf(uint64(slot)); got != int(owner) {
				t.Fatalf("of %d nodes, slot %d belongs to %d and not %d", n, slot, got, owner)
			}
		}
	}
}
