package main

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/perf/benchfmt"
)

const (
	oneCore  = "1 core"
	twoCores = "2 cores"
	crowd    = "16 goroutines"

	usualNodes = 16
)

var (
	loads = []string{oneCore, twoCores, crowd}
	sizes = []int{4, usualNodes, 100, 1000, 10_000}
)

// A setting is where several implementations are measured side by side.
type setting struct {
	topic, load string
	nodes       int // usualNodes if the topic has none
}

func usual(topic string) setting { return setting{topic, twoCores, usualNodes} }

type series struct {
	setting
	impl, unit string
}

type results struct {
	values map[series][]float64 // one for each round
	impls  map[string][]string  // by topic, in the order that they ran

	cpu, vectors, goVersion, benchtime string
}

func parse(text io.Reader) (*results, error) {
	r := &results{values: map[series][]float64{}, impls: map[string][]string{}}
	reader := benchfmt.NewReader(text, "results")
	for reader.Scan() {
		result, ok := reader.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		r.cpu, r.vectors = result.GetConfig("cpu"), result.GetConfig("vectors")
		r.goVersion, r.benchtime = result.GetConfig("go"), result.GetConfig("benchtime")
		topic, parts := result.Name.Parts()
		s := series{setting: setting{string(topic), result.GetConfig("load"), usualNodes}}
		for _, part := range parts {
			switch key, value, _ := strings.Cut(string(part), "="); key {
			case "/impl":
				s.impl = value
			case "/fault":
				s.topic += "/" + value
			case "/nodes":
				s.nodes, _ = strconv.Atoi(value)
			}
		}
		if s.impl == "" { // it compares nothing, and may share its name with a topic, as rotahttp's Proxy does
			continue
		}
		if !slices.Contains(r.impls[s.topic], s.impl) {
			r.impls[s.topic] = append(r.impls[s.topic], s.impl)
		}
		for _, v := range result.Values {
			s.unit = cmp.Or(v.OrigUnit, v.Unit)
			r.values[s] = append(r.values[s], cmp.Or(v.OrigValue, v.Value))
		}
	}
	return r, reader.Err()
}

func median(values []float64) (float64, bool) {
	if len(values) == 0 {
		return 0, false
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2, true
}

func (r *results) median(s setting, impl, unit string) (float64, bool) {
	return median(r.values[series{s, impl, unit}])
}

// speedups returns, for each round, how many times as fast as the peer ours was.
func (r *results) speedups(s setting, ours, peer string) (ratios []float64) {
	our, their := r.values[series{s, ours, "ns/op"}], r.values[series{s, peer, "ns/op"}]
	for round := range min(len(our), len(their)) {
		ratios = append(ratios, their[round]/our[round])
	}
	return ratios
}
