package rendezvous

import (
	"math"

	"github.com/rota/rota/internal/base/mix"
)

// After this many nodes a new least draw is so rare that a branch on it is predicted.
const firstFew = 48

// leastDraw is leastScore for equal weights.
//
//go:noinline
func leastDraw(seeds []uint64, key uint64) (first int) {
	// Inlined, the result would feed a load, and the compiler would then use a branch
	// here in place of conditional moves. That branch cannot be predicted.
	least, few := uint64(math.MaxUint64), seeds[:min(len(seeds), firstFew+len(seeds)%4)]
	for i := len(few) - 1; i >= 0; i-- {
		if draw := Draw(key, few[i]); draw <= least {
			first, least = i, draw
		}
	}
	for i := len(few); i+4 <= len(seeds); i += 4 {
		four, most := (*[4]uint64)(seeds[i:]), least|mix.BelowTop
		if mix.HashTop(key^four[0]) > most && mix.HashTop(key^four[1]) > most && mix.HashTop(key^four[2]) > most && mix.HashTop(key^four[3]) > most {
			continue
		}
		for j, seed := range four {
			if draw := Draw(key, seed); draw < least {
				first, least = i+j, draw
			}
		}
	}
	return first
}

func leastScore(seeds []uint64, weights []float64, key uint64) (first int) {
	least := math.Inf(1)
	for i, seed := range seeds {
		draw, weight := Draw(key, seed), weights[i]
		if !MayBeat(draw, weight, least) {
			continue
		}
		if score := Score(draw, weight); score < least {
			first, least = i, score
		}
	}
	return first
}
