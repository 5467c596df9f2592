package rotaprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/internal/protocol/metrics"
	"github.com/rota/rota/rotahttp"
)

// Transport collects what [Group] does for the transport's group, and also its
// responses by class and a histogram of their latency. Register one or the other.
func Transport(name string, transport *rotahttp.Transport) prometheus.Collector {
	return both{Group(name, transport.Group()), &requests{
		collector: newCollector("group", name, transport.Stats, metrics.OfTransport()),
		latency:   prometheus.NewDesc(metrics.LatencyName, metrics.LatencyHelp, nil, prometheus.Labels{"group": name}),
	}}
}

type requests struct {
	*collector[rotahttp.Stats]
	latency *prometheus.Desc
}

func (r *requests) Describe(out chan<- *prometheus.Desc) {
	r.collector.Describe(out)
	out <- r.latency
}

func (r *requests) Collect(out chan<- prometheus.Metric) {
	stats := r.read()
	r.report(stats, out)
	buckets := map[float64]uint64{}
	for _, bucket := range stats.Latency {
		buckets[bucket.AtMost.Seconds()] = bucket.Requests
	}
	out <- prometheus.MustNewConstHistogram(r.latency, stats.Requests, stats.LatencySeconds, buckets)
}
