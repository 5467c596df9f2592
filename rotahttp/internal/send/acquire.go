package send

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

// This file gets a call its leases, and limits the waits for them.

// acquire returns the lease for the first attempt.
func (c *call) acquire() (lease, error) {
	l, err := c.acquireListed()
	if err == nil || !errors.Is(err, rota.ErrNoNodes) {
		return l, err
	}
	if left := c.retryTimeLeft(); left > 0 && !c.callerGone() && !expired(c.giveUpAt) {
		l, err = c.waitFor(left, c.acquireInTimeLeft)
	}
	if errors.Is(err, rota.ErrNoNodes) && c.lacksTLS() {
		err = fmt.Errorf("rotahttp: %w", errNoTLS)
	}
	return l, err
}

// acquireListed waits only as long as a request may wait for room.
func (c *call) acquireListed() (lease, error) {
	if c.options.Session.Key == rota.NoKey {
		l, err := c.settings.Group.TryAcquire(c.key)
		if err == nil || !errors.Is(err, upstream.ErrFull) || errors.Is(err, upstream.ErrShed) {
			return l, err
		}
	}
	return c.waitFor(0, func(ctx context.Context) (lease, error) { return c.acquireFrom(ctx, c.settings.Group) })
}

func (c *call) acquireFrom(ctx context.Context, group *upstream.Group[*url.URL]) (lease, error) {
	if c.options.Session.Key != rota.NoKey {
		return group.AcquireSession(ctx, &c.options.Session)
	}
	return group.Acquire(ctx, c.key)
}

// acquireInTimeLeft begins afresh with the group, for what is left of RetryFor.
func (c *call) acquireInTimeLeft(ctx context.Context) (lease, error) {
	left := max(c.retryTimeLeft(), 1) // 0 would mean all of it
	return c.acquireFrom(ctx, c.settings.Group.With(upstream.Rules[*url.URL]{RetryFor: left}))
}

// redialPause is the group's longest pause under RetryFor.
const redialPause = 250 * time.Millisecond

// acquireNext returns the lease for the attempt after last.
func (c *call) acquireNext(last *attempt) (lease, error) {
	var extra time.Duration
	if !c.race.reached {
		extra = c.retryTimeLeft()
	}
	return c.waitFor(extra, func(ctx context.Context) (lease, error) {
		l, err := last.lease.Retry(ctx, last.outcome)
		if c.race.reached || !errors.Is(err, upstream.ErrNoRetry) || c.retryTimeLeft() == 0 {
			return l, err
		}
		// A dial that a route gave up on is Canceled, so that it is no failure. The group
		// then takes the backend for reached, and its own RetryFor has ended.
		last.lease.Done(last.outcome)
		if !pause.For(ctx, min(redialPause, c.retryTimeLeft())) {
			return l, err
		}
		return c.acquireInTimeLeft(ctx)
	})
}

func (c *call) retryTimeLeft() time.Duration { return max(c.settings.RetryFor-time.Since(c.began), 0) }

// waitFor limits a wait for a backend with room. It adds extra, for a backend to come back.
func (c *call) waitFor(extra time.Duration, acquire func(context.Context) (lease, error)) (lease, error) {
	caller := c.request.Context()
	limit := max(c.settings.ResponseTimeout+extra, c.settings.ResponseTimeout, extra) // the sum may overflow
	if !c.giveUpAt.IsZero() {
		limit = min(limit, time.Until(c.giveUpAt))
	}
	ctx, cancel := context.WithTimeout(caller, limit)
	defer cancel()
	defer c.body.watchForHangUp()()
	l, err := acquire(ctx)
	if err == nil && c.shared.open.tunnels.Err() != nil { // it may have the place of a tunnel that Shutdown has cut off
		l.Exempt()
		l.Done(upstream.Canceled)
		return lease{}, upstream.ErrClosed
	}
	if err != nil && ctx.Err() != nil && caller.Err() == nil && !errors.Is(err, rota.ErrNoNodes) {
		err = timeoutError{fmt.Sprintf("%v, still after %v", upstream.ErrFull, limit.Round(time.Millisecond)), upstream.ErrFull}
	}
	return l, err
}
