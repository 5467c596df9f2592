package upstream

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	budgetSeconds = 10
	// Only one attempt in depositBatch writes to the shared budget.
	depositBatch = 32
)

// A budget counts first attempts and retries over the last ten seconds.
type budget struct {
	attempts recent
	repeats  recent     // the attempts that were not first ones
	mu       sync.Mutex // makes checking and counting a retry one step
	retries  recent     // the repeats that the budget paid for
}

// deposit is given a number that rises by one with each of a member's attempts.
// It is small enough to be inlined.
func (b *budget) deposit(number uint64, now time.Duration) {
	if number%depositBatch == 0 {
		b.attempts.add(depositBatch, now)
	}
}

func (b *budget) withdraw(limit Budget, now time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	firsts := max(b.attempts.sum(now)-b.repeats.sum(now), 0)
	if b.retries.sum(now)+1 > firsts*limit.Ratio+limit.PerSecond*budgetSeconds {
		return false
	}
	b.retries.add(1, now)
	return true
}

// refund undoes the withdrawal that was made at the given time.
func (b *budget) refund(then time.Duration) { b.retries.add(-1, then) }

// recent has a word for each of the last few seconds: which second it is, above
// a 32-bit count.
type recent [budgetSeconds]atomic.Int64

func (r *recent) add(n int64, at time.Duration) {
	second := int64(at / time.Second)
	word := &r[second%budgetSeconds]
	for {
		old := word.Load()
		if old>>32 > second || word.CompareAndSwap(old, max(old, second<<32)+n) {
			return
		}
	}
}

func (r *recent) sum(now time.Duration) (sum float64) {
	for i := range r {
		if word := r[i].Load(); word>>32 > int64(now/time.Second)-budgetSeconds {
			sum += float64(uint32(word))
		}
	}
	return sum
}
