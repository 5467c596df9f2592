package rota_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rota/rota"
)

// Run with: go test -run '^$' -bench . -cpu 1,2

var benchSizes = []int{4, 15, 16, 1000, 10_000}

func pickInParallel(b *testing.B, p rota.Picker[int]) {
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for i := uint64(0); pb.Next(); i++ {
			if _, err := p.Pick(rota.IntKey(i)); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkPick(b *testing.B) {
	for _, n := range benchSizes {
		for _, s := range subjects {
			b.Run(fmt.Sprintf("nodes=%d/picker=%s", n, s.name), func(b *testing.B) {
				pickInParallel(b, s.make(span(0, n)))
			})
		}
		b.Run(fmt.Sprintf("nodes=%d/picker=Cursor", n), func(b *testing.B) {
			p := rota.NewSharded(span(0, n))
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for c := p.Cursor(); pb.Next(); {
					if _, err := c.Next(); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}

// The list alternates between 16 and 15 nodes, with a millisecond between swaps.
func BenchmarkPickWhileSwapping(b *testing.B) {
	for _, s := range subjects {
		b.Run("picker="+s.name, func(b *testing.B) {
			p, swaps := s.make(span(0, 16)), 0
			defer repeat(func() {
				swaps++
				p.Update(span(0, 16-swaps%2))
				time.Sleep(time.Millisecond)
			})()
			pickInParallel(b, p)
		})
	}
}

func BenchmarkUpdate(b *testing.B) {
	for _, n := range []int{16, 1000, 10_000} {
		for _, s := range subjects {
			b.Run(fmt.Sprintf("nodes=%d/picker=%s", n, s.name), func(b *testing.B) {
				p, lists := s.make(nil), [][]int{span(0, n), span(1, n)}
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					p.Update(lists[i%2])
				}
			})
		}
	}
}
