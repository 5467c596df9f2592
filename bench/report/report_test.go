package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPageGetsMediansRatiosAndLosses(t *testing.T) {
	r, err := parse(strings.NewReader(`load: 2 cores
BenchmarkWeighted/nodes=16/impl=peer:oxy-2 1 100 ns/op
BenchmarkWeighted/nodes=16/impl=Weighted-2 1 10 ns/op
BenchmarkWeighted/nodes=16/impl=peer:oxy-2 1 6000 ns/op
BenchmarkWeighted/nodes=16/impl=Weighted-2 1 200 ns/op
load: 1 core
BenchmarkWeighted/nodes=16/impl=peer:oxy 1 5 ns/op
BenchmarkWeighted/nodes=16/impl=Weighted 1 10 ns/op
`))
	require.NoError(t, err)
	page, err := fill("a\n<!-- Weighted -->\nold\n<!-- end -->\nb\n<!-- headlines -->\n<!-- end -->\n<!-- losses -->\n<!-- end -->", r.sections())
	require.NoError(t, err)
	assert.NotContains(t, page, "old")
	assert.Contains(t, page, "| oxy | 5 ns | 3.0 µs | – |")
	assert.Contains(t, page, "| Weighted | oxy | **20** | 10 to 30 |")
	assert.Contains(t, page, "| Weighted | oxy | 1 core 0.50 |")
}
