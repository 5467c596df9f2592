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

func TestRendezvousIsComparedWithThePeerOfItsOwnRun(t *testing.T) {
	r, err := parse(strings.NewReader(`vectors: AVX2
load: AVX2
BenchmarkKeyed/nodes=16/impl=Rendezvous-2 1 10 ns/op
BenchmarkKeyed/nodes=16/impl=Rendezvous,-with-weights-2 1 20 ns/op
BenchmarkKeyed/nodes=16/impl=peer:go-rendezvous-2 1 30 ns/op
load: portable Go
BenchmarkKeyed/nodes=16/impl=Rendezvous-2 1 30 ns/op
BenchmarkKeyed/nodes=16/impl=peer:go-rendezvous-2 1 60 ns/op
`))
	require.NoError(t, err)
	page, err := fill("<!-- Rendezvous -->\n<!-- end -->", r.rendezvousSections())
	require.NoError(t, err)
	assert.Contains(t, page, "| Equal weights, AVX-512 | – | – | – |")
	assert.Contains(t, page, "| Equal weights, AVX2 | – | 3 | – |")
	assert.Contains(t, page, "| Equal weights, portable Go | – | 2 | – |")
	assert.Contains(t, page, "| Weights 1 to 4, AVX2 | – | 1.50 | – |")
	assert.Contains(t, page, " with AVX2, ")

	kept, err := fill(page, r.sections())
	require.NoError(t, err)
	assert.Equal(t, page, kept)
}

func TestLeasesHaveNoCrowdAndReplacingHasRatios(t *testing.T) {
	r, err := parse(strings.NewReader(`load: 2 cores
BenchmarkReplace/impl=Consistent-2 1 1000 ns/op 2048 B/op
BenchmarkReplace/impl=peer:buraksezer,-as-many-partitions-2 1 8000 ns/op 4096 B/op
`))
	require.NoError(t, err)
	assert.NotContains(t, r.sections()["Lease"], crowd)
	assert.Contains(t, r.sections()["Replace"], "| buraksezer, as many partitions | 8 µs | 4 KiB | 8 |")
}

func TestBenchmarkWithNoImplGetsNoRow(t *testing.T) {
	r, err := parse(strings.NewReader(`load: 2 cores
BenchmarkProxy/impl=NewProxy-2 1 50000 ns/op
BenchmarkProxy/sticky=true-2 1 6000 ns/op
`))
	require.NoError(t, err)
	assert.Equal(t, []string{"NewProxy"}, r.impls["Proxy"])
}

func TestFaultTableLeavesOutDisturbedRounds(t *testing.T) {
	r, err := parse(strings.NewReader(`load: 2 cores
BenchmarkFaults/fault=dies/impl=peer:nginx,-defaults-2 1 7 lost 1000 late-ns
BenchmarkFaults/fault=dies/impl=peer:nginx,-tuned-2 1 0 lost 1000 late-ns
BenchmarkFaults/fault=dies/impl=peer:nginx,-tuned-2 1 600 lost 500000000 late-ns
BenchmarkFaults/fault=hangs/impl=peer:nginx,-tuned-2 1 600 lost 500000000 late-ns
BenchmarkFaults/fault=overload/impl=peer:nginx,-tuned-2 1 7.6 wasted-%
`))
	require.NoError(t, err)
	page, err := fill("<!-- Faults-all -->\n<!-- end -->\n<!-- Weighted -->\nkept\n<!-- end -->", r.faultSections())
	require.NoError(t, err)
	assert.Contains(t, page, "| nginx, tuned | 0 | – | – | – | – | 8% |")
	assert.Contains(t, page, "kept")
	assert.Contains(t, page, "| nginx, defaults | 7 |")
	assert.Equal(t, []string{"Faults/hangs for nginx, tuned"}, r.disturbed())

	_, err = fill("<!-- Misspelt -->\n<!-- end -->", r.faultSections())
	assert.Error(t, err)
}
