// Package requeststats counts requests by their status and their latency.
package requeststats

import (
	"slices"
	"sync/atomic"
	"time"
)

// StatusClientGone is for a request whose client has hung up. It is only ever logged and
// counted, as it is by nginx.
const StatusClientGone = 499

// A Snapshot is a counter's figures. Its fields mean what they do in rotahttp.Stats.
type Snapshot struct {
	Responses      map[string]uint64
	Latency        []Bucket
	LatencySeconds float64
	Requests       uint64
}

// A Bucket counts the requests that took at most a given time.
type Bucket struct {
	AtMost   time.Duration
	Requests uint64
}

const bucketCount = 14

// bucketBounds are those that OpenTelemetry advises for HTTP durations.
func bucketBounds() [bucketCount]time.Duration {
	const ms = time.Millisecond
	return [...]time.Duration{5 * ms, 10 * ms, 25 * ms, 50 * ms, 75 * ms, 100 * ms, 250 * ms, 500 * ms, 750 * ms, 1000 * ms, 2500 * ms, 5000 * ms, 7500 * ms, 10_000 * ms}
}

// A Counter is safe for concurrent use, and its zero value is ready.
type Counter struct {
	classes      [6]atomic.Uint64 // by a status's first digit, with errors at 0
	microseconds atomic.Int64     // nanoseconds would overflow within a year on a busy gateway
	buckets      [bucketCount + 1]atomic.Uint64
}

// CountStatus counts a response.
func (c *Counter) CountStatus(status int) { c.classes[min(max(status/100, 1), 5)].Add(1) }

// CountError counts a request that got no response.
func (c *Counter) CountError() { c.classes[0].Add(1) }

// AddLatency must be called once for each request.
func (c *Counter) AddLatency(took time.Duration) {
	bounds := bucketBounds()
	bucket, _ := slices.BinarySearch(bounds[:], took)
	c.buckets[bucket].Add(1)
	c.microseconds.Add(took.Microseconds())
}

// Snapshot returns the figures so far.
func (c *Counter) Snapshot() Snapshot {
	s := Snapshot{Responses: map[string]uint64{}, LatencySeconds: float64(c.microseconds.Load()) / 1e6}
	for i, class := range [...]string{"error", "1xx", "2xx", "3xx", "4xx", "5xx"} {
		s.Responses[class] = c.classes[i].Load()
	}
	for i, bound := range bucketBounds() {
		s.Requests += c.buckets[i].Load()
		s.Latency = append(s.Latency, Bucket{bound, s.Requests})
	}
	s.Requests += c.buckets[bucketCount].Load()
	return s
}
