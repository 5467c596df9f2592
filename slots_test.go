package rota

import (
	"fmt"
	"slices"
	"testing"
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
					for _, owner := range raceForSlots(claimants) {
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
