// Package pause has the ways in which background goroutines wait and are woken.
package pause

import (
	"context"
	"math/rand/v2"
	"time"
)

// For reports whether d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Jitter returns a random time from half of d up to d.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }

// Wake wakes the goroutine that reads c, a channel with room for one.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
