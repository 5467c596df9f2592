package redislock

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var errNoAnswer = errors.New("no answer yet")

// OnRenewalError sets a function that warns of a hold in danger. It is called when a
// renewal has failed or has had no answer for a sixth of the lease, with the time left
// until the hold is lost. Renewals go on meanwhile. It runs on a goroutine of the locker,
// and must not block or call Close. Nil removes it.
func (l *Locker) OnRenewalError(f func(name string, left time.Duration, err error)) {
	if f == nil {
		l.onRenewalError.Store(nil)
		return
	}
	l.onRenewalError.Store(&f)
}

// renew is run by the renewal timer.
func (c *claim) renew() {
	if !c.enter() {
		return
	}
	defer c.busy.Done()
	if c.onRenewalError.Load() != nil {
		// The client's own timeouts and retries may outlast the lease.
		defer time.AfterFunc(c.cfg.Lease/6, func() { c.reportRenewal(errNoAnswer) }).Stop()
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.cfg.Lease)
	defer cancel()
	err := c.update(ctx, 0).err
	if err == nil {
		return
	}
	c.state.Lock()
	if c.endCause == nil && c.renewal != nil {
		c.renewal.Reset(c.cfg.Lease / 30) // about 17 more tries before the hold is lost
	}
	c.state.Unlock()
	c.reportRenewal(err)
}

func (c *claim) reportRenewal(err error) {
	report := c.onRenewalError.Load()
	if report == nil || c.cfg.FixedLease || !c.enter() {
		return
	}
	defer c.busy.Done()
	c.state.Lock()
	held, left := c.endCause == nil, time.Until(c.deadline)
	c.state.Unlock()
	if held && left > 0 {
		(*report)(c.name, left, fmt.Errorf("redislock: renewing %q: %w", c.name, err))
	}
}

// update gives Redis the count, and a new lease unless that is fixed. If newToken is
// not 0, it also raises the counter to that. If Redis says no, the claim is lost.
func (c *claim) update(ctx context.Context, newToken int64) answer {
	select {
	case c.updating <- struct{}{}: // so that an older count cannot overtake a newer
		defer func() { <-c.updating }()
	case <-ctx.Done():
		return answer{err: ctx.Err()}
	}
	if c.check() != nil {
		return answer{}
	}
	v := c.askServers(ctx, c.updateCall(newToken))
	if v.err == nil && !v.yes {
		_ = c.markLost(errGone)
	}
	v.yes = v.yes && c.check() == nil
	if v.yes && !c.cfg.FixedLease {
		c.state.Lock()
		defer c.state.Unlock()
		if c.endCause == nil {
			c.deadline = c.validUntil(v.sent)
			c.expiry.Reset(time.Until(c.deadline))
			c.renewal.Reset(time.Until(v.sent.Add(c.cfg.Lease / 3)))
		}
	}
	return v
}

func (c *claim) updateCall(newToken int64) *call {
	count, lease := 1, c.cfg.Lease.Milliseconds()
	if !c.cfg.LocalReentry {
		c.state.Lock()
		count = max(len(c.holds), 1)
		c.state.Unlock()
	}
	if c.cfg.FixedLease {
		lease = 0
	}
	// Name as few keys as will do, since each may be on another node while a slot migrates.
	keys := c.keys[:1]
	if len(c.servers) > 1 {
		keys = c.keys
	} else if newToken != 0 {
		keys = c.keys[:2]
	}
	call := c.newCall(updating, keys, c.owner, lease, c.tag, count, max(newToken, c.token.Load()), c.cfg.tokenMillis())
	call.raisesToken = newToken != 0
	return call
}

// confirm is update for a caller, who hears of a loss and waits no longer than ctx.
func (c *claim) confirm(ctx context.Context, newToken int64) error {
	v := c.runDetached(ctx, func() answer { return c.update(ctx, newToken) })
	if v.err != nil {
		c.busy.Go(c.renew) // Redis may have the count of an entry that has now failed
		return fmt.Errorf("redislock: updating %q: %w", c.name, v.err)
	}
	return c.check()
}

// raiseToken gives holders a token only after Redis has it, so that no later one is lower.
func (c *claim) raiseToken(ctx context.Context, token int64) error {
	if c.stored.Load() && c.token.Load() >= token {
		return nil
	}
	if err := c.confirm(ctx, token); err != nil {
		return err
	}
	c.state.Lock()
	defer c.state.Unlock()
	c.token.Store(max(token, c.token.Load()))
	c.stored.Store(true)
	return nil
}
