// Package load measures what the members of a group are doing: their open
// leases, their unanswered attempts and their latency. Nothing in it waits for a lock.
//
// Every time in this package is a duration since the start of one [Clock], and 0
// means "never".
package load

import (
	"sync/atomic"
	"time"
)

// A Stamp is an atomic time or duration.
type Stamp struct{ nanoseconds atomic.Int64 }

// Get returns the value.
func (s *Stamp) Get() time.Duration { return time.Duration(s.nanoseconds.Load()) }

// Set replaces the value.
func (s *Stamp) Set(d time.Duration) { s.nanoseconds.Store(int64(d)) }

// CompareAndSwap replaces the value if it is old, and reports whether it did.
func (s *Stamp) CompareAndSwap(old, next time.Duration) bool {
	return s.nanoseconds.CompareAndSwap(int64(old), int64(next))
}

// raise sets the value to d, unless it is already higher.
func (s *Stamp) raise(d time.Duration) {
	for old := s.Get(); old < d && !s.CompareAndSwap(old, d); {
		old = s.Get()
	}
}

// average moves the value an eighth of the way to sample, as TCP does for its
// round-trip time. When two calls race, one sample is lost.
func (s *Stamp) average(sample time.Duration) {
	if old := s.Get(); old != 0 {
		sample = old + (sample-old)/8
	}
	s.Set(sample)
}
