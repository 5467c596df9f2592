package rota_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
)

func TestShardedStaysEvenAcrossGCAndGOMAXPROCSChanges(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const n = 101
	most := runtime.NumCPU() + 3
	p, total := rota.NewSharded(span(0, n)), make([]int, n)
	for round := range 60 {
		runtime.GOMAXPROCS([]int{1, most, 2}[round%3])
		for node, count := range tally(t, p, n, 8, 503) {
			total[node] += count
		}
		runtime.GC()
		runtime.GC()
	}
	assert.LessOrEqual(t, spread(total), most)
}

func next(t *testing.T, c *rota.Cursor[int]) int {
	t.Helper()
	node, err := c.Next()
	require.NoError(t, err)
	return node
}

func TestFreshCursorsStartOnDifferentNodes(t *testing.T) {
	p := rota.NewSharded(span(0, 4), rota.StartAt(1))
	var first []int
	for range 4 {
		first = append(first, next(t, p.Cursor()))
		pick(t, p, rota.NoKey)
	}
	assert.Equal(t, []int{1, 2, 3, 0}, first)
}

func TestCursorFollowsUpdatesAndKeepsItsPlace(t *testing.T) {
	p := rota.NewSharded(span(0, 3))
	c := p.Cursor()
	assert.Equal(t, 0, next(t, c))

	p.Update(nil)
	_, err := c.Next()
	require.ErrorIs(t, err, rota.ErrNoNodes)

	p.Update(span(10, 3))
	assert.Equal(t, []int{11, 12, 10}, []int{next(t, c), next(t, c), next(t, c)})
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = c.Next() }))
}
