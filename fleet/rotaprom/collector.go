package rotaprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/internal/protocol/metrics"
)

// A collector reports several families from one reading of some statistics.
type collector[S any] struct {
	read     func() S
	families []metrics.Family[S]
	descs    []*prometheus.Desc // one for each family
}

// newCollector gives every series the label, with the value name.
func newCollector[S any](label, name string, read func() S, families []metrics.Family[S]) *collector[S] {
	c := &collector[S]{read: read, families: families}
	for _, f := range families {
		c.descs = append(c.descs, prometheus.NewDesc(f.Name, f.Help, f.Labels, prometheus.Labels{label: name}))
	}
	return c
}

func (c *collector[S]) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector[S]) Collect(out chan<- prometheus.Metric) { c.report(c.read(), out) }

func (c *collector[S]) report(stats S, out chan<- prometheus.Metric) {
	for i, f := range c.families {
		kind := prometheus.GaugeValue
		if f.Kind == metrics.Counter {
			kind = prometheus.CounterValue
		}
		f.Samples(stats, func(value float64, labels ...string) {
			metric, err := prometheus.NewConstMetric(c.descs[i], kind, value, labels...)
			if err != nil { // an ID that is not UTF-8
				metric = prometheus.NewInvalidMetric(c.descs[i], err)
			}
			out <- metric
		})
	}
}

// both is two collectors as one.
type both [2]prometheus.Collector

func (b both) Describe(out chan<- *prometheus.Desc) {
	b[0].Describe(out)
	b[1].Describe(out)
}

func (b both) Collect(out chan<- prometheus.Metric) {
	b[0].Collect(out)
	b[1].Collect(out)
}
