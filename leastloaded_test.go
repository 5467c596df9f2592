package rota_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
)

func TestBusiestNodeIsNeverPicked(t *testing.T) {
	for _, loads := range [][]float64{{5, 1}, {1, 5}, {1, 2, 5, 1}, {math.NaN(), 9}} {
		p := rota.NewLeastLoaded(span(0, len(loads)), func(node int) float64 { return loads[node] })
		counts := tally(t, p, len(loads), 1, 1000)
		assert.Zero(t, counts[max(slices.Index(loads, 5), 0)], "loads %v", loads)
	}
}
