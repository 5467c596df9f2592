package rotaprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/rotahttp"
)

// Transport collects what [Group] does for the transport's group, and also its
// responses by class and a histogram of their latency. Register one or the other.
func Transport(name string, transport *rotahttp.Transport) prometheus.Collector {
	labels := prometheus.Labels{"group": name}
	return both{Group(name, transport.Group()), &requests{
		read:      transport.Stats,
		responses: prometheus.NewDesc("rota_http_responses_total", "Requests by the class of their response.", []string{"class"}, labels),
		latency:   prometheus.NewDesc("rota_http_request_duration_seconds", "The time until a response began, over all attempts.", nil, labels),
	}}
}

type requests struct {
	read               func() rotahttp.Stats
	responses, latency *prometheus.Desc
}

func (r *requests) Describe(out chan<- *prometheus.Desc) {
	out <- r.responses
	out <- r.latency
}

func (r *requests) Collect(out chan<- prometheus.Metric) {
	stats := r.read()
	for class, count := range stats.Responses {
		out <- prometheus.MustNewConstMetric(r.responses, counter, float64(count), class)
	}
	buckets := map[float64]uint64{}
	for _, bucket := range stats.Latency {
		buckets[bucket.AtMost.Seconds()] = bucket.Requests
	}
	out <- prometheus.MustNewConstHistogram(r.latency, stats.Requests, stats.LatencySeconds, buckets)
}
