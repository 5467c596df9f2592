package rotahttp

import (
	"time"
)

// Stats describe a transport's requests since it was made. A request counts once,
// however many attempts it took.
type Stats struct {
	// Responses are counted by class: "1xx" to "5xx", and "error" for a request that
	// got no response. A status above 599 counts as 5xx. A gRPC call counts when it
	// ends, as the HTTP status that means the same as its own. A long poll whose caller
	// gives up counts as 4xx, since that is how most of them end.
	Responses map[string]uint64

	// Latency is a histogram of the time until the response began or the request failed.
	Latency        []Bucket
	LatencySeconds float64 // the sum of those times
	Requests       uint64
}

// A Bucket counts the requests that took at most a given time.
type Bucket struct {
	AtMost   time.Duration
	Requests uint64
}

// Stats returns the transport's figures. Those of its backends and retries are in its group.
func (t *Transport) Stats() Stats {
	s := t.shared.Stats()
	latency := make([]Bucket, len(s.Latency))
	for i, bucket := range s.Latency {
		latency[i] = Bucket(bucket)
	}
	return Stats{Responses: s.Responses, Latency: latency, LatencySeconds: s.LatencySeconds, Requests: s.Requests}
}
