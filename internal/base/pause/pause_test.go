package pause

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBackoffDoublesUpToItsLimitAndStartsAgain(t *testing.T) {
	b := Backoff{First: 100, Longest: 500}
	for range 100 {
		for _, longest := range []time.Duration{100, 200, 400, 500, 500} {
			wait := b.Next()
			assert.GreaterOrEqual(t, wait, longest/2)
			assert.LessOrEqual(t, wait, longest)
		}
		b.Reset()
	}
}

func TestBackoffGivesEveryWaitFromHalfToWhole(t *testing.T) {
	for name, c := range map[string]struct {
		backoff Backoff
		want    [][]time.Duration // for each try
	}{
		"doubling":              {Backoff{First: 2, Longest: 6}, [][]time.Duration{{1, 2}, {2, 3, 4}, {3, 4, 5, 6}, {3, 4, 5, 6}}},
		"first is over longest": {Backoff{First: 8, Longest: 2}, [][]time.Duration{{1, 2}, {1, 2}}},
		"zero value":            {Backoff{}, [][]time.Duration{{0}, {0}}},
	} {
		for try, want := range c.want {
			seen := map[time.Duration]bool{}
			for range 1000 { // the chance to miss one of four values is below 1e-100
				b := c.backoff
				for range try {
					b.Next()
				}
				seen[b.Next()] = true
			}
			assert.Equal(t, want, slices.Sorted(maps.Keys(seen)), "%s, try %d", name, try)
		}
	}
}

func TestBackoffWaitsUnlessItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := Backoff{First: time.Minute, Longest: time.Hour}, time.Now()
		assert.True(t, b.Wait(t.Context()))
		assert.WithinRange(t, time.Now(), began.Add(time.Minute/2), began.Add(time.Minute))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began = time.Now()
		assert.False(t, b.Wait(ctx))
		assert.Equal(t, time.Second, time.Since(began))
	})
}
