// Package budget limits a group's extra attempts to a share of its first ones.
// Times are durations since any fixed start.
package budget

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// windowSeconds is long enough to cover a burst of failures, and short enough
	// that a quiet hour does not save up for a retry storm.
	windowSeconds = 10
	// Only one attempt in batch writes to memory that all cores share.
	batch = 32
)

// Traffic counts a group's first attempts. The zero value is ready to use.
type Traffic struct {
	// Exact counts every attempt. A budget with no part per second needs that at a low rate.
	Exact atomic.Bool

	attempts window
	extras   window // the attempts that were not first ones
}

// Attempt counts an attempt of any kind. The number must rise by one with each
// attempt on the same member.
func (t *Traffic) Attempt(number uint64, now time.Duration) {
	if t.Exact.Load() {
		t.attempts.add(1, now)
	} else if number%batch == 0 {
		t.attempts.add(batch, now)
	}
}

// Extra says that an attempt already counted was not a first one.
func (t *Traffic) Extra(now time.Duration) { t.extras.add(1, now) }

func (t *Traffic) firsts(now time.Duration) float64 {
	return max(t.attempts.sum(now)-t.extras.sum(now), 0)
}

// A Budget allows, over any ten seconds, the sum of its two parts.
type Budget struct {
	mu               sync.Mutex // guards the parts, and makes checking and spending one step
	ratio, perSecond float64
	spent            window
}

// Set replaces the parts: a share of the first attempts, and a number for each second.
func (b *Budget) Set(ratio, perSecond float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ratio, b.perSecond = ratio, perSecond
}

// Spend pays for one extra attempt, and reports whether the budget allowed it.
func (b *Budget) Spend(traffic *Traffic, now time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent.sum(now)+1 > traffic.firsts(now)*b.ratio+b.perSecond*windowSeconds {
		return false
	}
	b.spent.add(1, now)
	return true
}

// Refund undoes the Spend that was made at the given time.
func (b *Budget) Refund(spentAt time.Duration) { b.spent.add(-1, spentAt) }

// A window has a word for each of the last few seconds. The high half says which
// second it is, and the low half is a count.
type window [windowSeconds]atomic.Int64

func (w *window) add(n int64, at time.Duration) {
	second := int64(at / time.Second)
	word := &w[second%windowSeconds]
	for {
		old := word.Load()
		if old>>32 > second || word.CompareAndSwap(old, max(old, second<<32)+n) {
			return
		}
	}
}

func (w *window) sum(now time.Duration) (sum float64) {
	for i := range w {
		if word := w[i].Load(); word>>32 > int64(now/time.Second)-windowSeconds {
			sum += float64(uint32(word))
		}
	}
	return sum
}
