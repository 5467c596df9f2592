package redislock

import (
	"context"
	"math/rand/v2"
	"time"
)

// A backoff gives the waits between tries. They start at first and double up to longest.
// Each is shortened by a random 0 to 50%, so that rivals do not try again together.
type backoff struct {
	first, longest time.Duration

	last time.Duration // before shortening; 0 at the start
}

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, b.first), b.longest)
	return b.last - rand.N(b.last/2+1)
}

// wait sleeps for the next wait, and reports whether that ended before ctx did.
func (b *backoff) wait(ctx context.Context) bool {
	select {
	case <-time.After(b.next()):
		return true
	case <-ctx.Done():
		return false
	}
}

func (b *backoff) reset() { b.last = 0 }
