package redislock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	shortestPause = 10 * time.Millisecond
	longestPause  = 2 * time.Second
	// queueTimeout is how long a waiter keeps its place without asking again.
	queueTimeout = 5 * time.Second
)

var errTooLate = errors.New("the answer came after the lease")

// acquire makes a new claim for a hold. For a downgrade it is given the writer's field.
func (l *Locker) acquire(ctx context.Context, h *Hold, name, writer string, wait bool) (err error) {
	c, timeout := l.newClaim(name), min(l.cfg.Lease, queueTimeout)
	var place time.Duration
	if wait && l.kind.queued {
		place = timeout
	}
	var w *waiter
	var v verdict
	defer func() {
		if err != nil && (v.traces || place > 0) {
			c.release(true)
		}
		w.leave(err != nil)
	}()

	var failure error // the latest that was ridden out
	for pause := shortestPause; ; {
		if v = c.attempt(ctx, place, writer); v.yes {
			if err := c.begin(v, h); err != nil {
				return err
			}
			h.claims = append(h.claims, c)
			return nil
		}
		switch {
		case v.err != nil && w == nil:
			return fmt.Errorf("redislock: locking %q: %w", name, v.err)
		case !wait:
			return fmt.Errorf("%w: %q", ErrHeld, name)
		case w == nil:
			w = l.join(c)
		case ctx.Err() == nil:
			failure = v.err
		}
		if len(l.servers) > 1 {
			// Give back a minority. Waking waiters for it would wake this one, for ever.
			c.release(false)
			c, v.traces = l.newClaim(name), false
		}

		// Messages can be lost, and a lease that lapses sends none, so a timer stands behind them.
		delay := jitter(pause)
		if v.wait > 0 {
			delay = min(delay, v.wait+time.Millisecond)
		}
		select {
		case <-w.woken:
			if len(l.servers) > 1 {
				pause = shortestPause // rivals may split the vote
			}
		case <-time.After(delay):
			pause = min(4*pause, longestPause, timeout/3)
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return errors.Join(fmt.Errorf("redislock: waiting for %q: %w", name, ctx.Err()), failure)
		}
	}
}

// attempt asks once. A place above 0 keeps the owner in the queue for that long.
func (c *claim) attempt(ctx context.Context, place time.Duration, writer string) verdict {
	args := []any{c.owner, c.cfg.Lease.Milliseconds(), c.tag, place.Milliseconds(), writer}
	v := c.detached(ctx, func() verdict {
		return c.ask(ctx, &call{script: c.kind.acquire, keys: c.keys, args: args, acquiring: true, replicated: true})
	})
	if v.yes && !time.Now().Before(c.validUntil(v.sent)) {
		return verdict{err: errTooLate, traces: true}
	}
	return v
}

func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
