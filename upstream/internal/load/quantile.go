package load

import (
	"slices"
	"sync"
	"time"
)

const (
	// Enough samples to place the 99th percentile among ten slower ones.
	quantileSamples = 1024
	// The estimate is made again after this many samples. There is none before the first time.
	quantileStep = 32
)

// A Quantile estimates the latency that a given share of recent attempts exceed.
type Quantile struct {
	estimate Stamp
	mu       sync.Mutex // guards the rest
	samples  []time.Duration
	count    int
}

// Add records a latency. It never waits: when two calls meet, one sample is lost.
func (q *Quantile) Add(latency time.Duration, share float64) {
	if !q.mu.TryLock() {
		return
	}
	defer q.mu.Unlock()
	if len(q.samples) < quantileSamples {
		q.samples = append(q.samples, 0)
	}
	q.samples[q.count%quantileSamples] = latency
	if q.count = (q.count + 1) % quantileSamples; q.count%quantileStep == 0 {
		sorted := slices.Clone(q.samples)
		slices.Sort(sorted)
		q.estimate.Set(max(sorted[int((1-share)*float64(len(sorted)-1))], 1))
	}
}

// Get returns the estimate, or 0 if there is none yet.
func (q *Quantile) Get() time.Duration { return q.estimate.Get() }
