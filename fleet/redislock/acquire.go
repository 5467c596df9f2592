package redislock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	shortestPause = 10 * time.Millisecond
	longestPause  = 2 * time.Second
	// queueTimeout is how long a waiter keeps its place without asking again.
	queueTimeout = 5 * time.Second
)

// errUnconfirmed is a grant that cannot be relied on.
var errUnconfirmed = errors.New("the grant is not confirmed")

// acquire makes a new claim for a hold. For a downgrade it is given the write claim.
func (l *Locker) acquire(ctx context.Context, h *Hold, name string, writer *claim, wait bool) (err error) {
	c, timeout := l.newClaim(name), min(l.cfg.Lease, queueTimeout)
	var place time.Duration
	if wait && l.kind.queued {
		place = timeout
	}
	var w *waiter
	var v verdict
	defer func() {
		// After a plain no there is nothing to take back, unless the call was resent. A
		// caller that waits can afford to make sure, but one that polls cannot.
		if err != nil && (len(l.servers) > 1 || c.asked.Load() && (wait || v.yes || v.err != nil)) {
			c.release(true)
		}
		w.leave(err != nil)
	}()

	var failure error // the latest that was ridden out
	for pause := shortestPause; ; {
		if v = c.attempt(ctx, place, writer); v.yes {
			if writer != nil {
				v.token = writer.token.Load() // a higher one would make the writer's stale
			}
			if err := c.begin(v, h); err != nil {
				return err
			}
			h.claims = append(h.claims, c)
			return nil
		}
		switch {
		case v.err != nil && w == nil || errors.Is(v.err, redis.ErrClosed):
			return fmt.Errorf("redislock: locking %q: %w", name, v.err)
		case !wait:
			return fmt.Errorf("%w: %q", ErrHeld, name)
		case w == nil:
			w = c.join()
		case ctx.Err() == nil:
			failure = v.err
		}
		if len(l.servers) > 1 || errors.Is(v.err, errUnconfirmed) {
			// Give back what little was won. Waking waiters for it would wake this one, for ever.
			c.release(false)
			if c = l.newClaim(name); l.kind.queued {
				w.leave(false)
				w = c.join() // under its new name
			}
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
func (c *claim) attempt(ctx context.Context, place time.Duration, writer *claim) verdict {
	args := []any{c.owner, c.cfg.Lease.Milliseconds(), c.tag, place.Milliseconds(), ""}
	if writer != nil {
		args[4] = writer.owner
	}
	v := c.detached(ctx, func() verdict {
		return c.ask(ctx, &call{c, acquiring, c.keys, args})
	})
	if v.yes && !time.Now().Before(c.validUntil(v.sent)) {
		return verdict{err: fmt.Errorf("%w: the answer came after the lease", errUnconfirmed)}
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
