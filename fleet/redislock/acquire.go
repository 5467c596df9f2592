package redislock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/internal/base/pause"
)

const (
	// A waiter asks again after these times, in case no message wakes it.
	firstPoll, longestPoll = 20 * time.Millisecond, 2 * time.Second
	// queueTimeout is how long a waiter keeps its place without asking again.
	queueTimeout = 5 * time.Second
)

// errUnconfirmed is a grant that cannot be relied on.
var errUnconfirmed = errors.New("the grant is not confirmed")

// acquire makes a new claim for a hold. For a downgrade it is given the write claim.
func (l *Locker) acquire(ctx context.Context, h *Hold, name string, writer *claim, wait bool) (err error) {
	c, timeout := l.newClaim(name), min(l.cfg.Lease, queueTimeout)
	var keepPlaceFor time.Duration
	if wait && l.kind.queued {
		keepPlaceFor = timeout
	}
	var w *waiter
	var v answer
	defer func() {
		// Release whatever Redis may have granted. A refused TryLock skips this to save
		// the round trip: it can hold the lock only if go-redis sent its call twice.
		if err != nil && (len(l.servers) > 1 || c.contacted.Load() && (wait || v.yes || v.err != nil)) {
			c.release(true)
		}
		w.leave(err != nil)
	}()

	var failure error // the latest error from Redis while waiting
	poll := pause.Backoff{First: firstPoll, Longest: min(longestPoll, timeout/3)}
	for {
		if v = c.attempt(ctx, keepPlaceFor, writer); v.yes {
			v.token = c.readGrant(v.token)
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
		case v.err != nil && w == nil && (!wait || !keysAreSplit(v.err)) || errors.Is(v.err, redis.ErrClosed):
			return fmt.Errorf("redislock: locking %q: %w", name, v.err)
		case !wait:
			return fmt.Errorf("%w: %q", ErrHeld, name)
		case w == nil:
			w = c.join()
		case ctx.Err() == nil:
			failure = v.err
		}
		if len(l.servers) > 1 || errors.Is(v.err, errUnconfirmed) {
			// Release the servers that did grant it. Send no message: that would wake this
			// waiter too, and it would loop without a pause.
			c.release(false)
			if c = l.newClaim(name); l.kind.queued {
				w.leave(false)
				w = c.join() // as the new owner
			}
		}

		// Also poll, because a message can be lost and an expired lease sends none.
		delay := poll.Next()
		if v.wait > 0 {
			delay = min(delay, v.wait+time.Millisecond)
		}
		select {
		case <-w.woken:
			if len(l.servers) > 1 {
				poll.Reset() // rivals may each win a minority, and then must ask again soon
			}
		case <-time.After(delay):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return errors.Join(fmt.Errorf("redislock: waiting for %q: %w", name, ctx.Err()), failure)
		}
	}
}

// attempt asks for the lock once. If it is refused, the owner keeps its place in the
// queue for keepPlaceFor.
func (c *claim) attempt(ctx context.Context, keepPlaceFor time.Duration, writer *claim) answer {
	var downgradeFrom string
	if writer != nil {
		downgradeFrom = writer.owner
	}
	call := c.newCall(acquiring, c.keys, c.owner, c.cfg.Lease.Milliseconds(), c.tag, keepPlaceFor.Milliseconds(), downgradeFrom, c.cfg.tokenMillis())
	v := c.runDetached(ctx, func() answer { return c.askServers(ctx, call) })
	if v.yes && !time.Now().Before(c.validUntil(v.sent)) {
		return answer{err: fmt.Errorf("%w: the answer came after the lease", errUnconfirmed)}
	}
	return v
}
