package redislock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errGone   = errors.New("Redis no longer has it") //nolint:staticcheck // It is a name.
	errLapsed = errors.New("its lease ran out")
)

// A claim is one owner's hold on one name, however often it is re-entered. Its
// timers are the watchdog.
type claim struct {
	*core
	kind             *kind
	name, tag, owner string
	keys             []string

	contacted atomic.Bool   // something has been sent for it
	token     atomic.Int64  // as Redis is told it
	settled   atomic.Int64  // as holders are, once Redis has heard
	agreed    atomic.Bool   // a quorum has been told the token
	updating  chan struct{} // a lock that a context can give up on

	state    sync.Mutex
	holds    map[*Hold]bool // one for each entry
	deadline time.Time
	expiry   *time.Timer
	renewal  *time.Timer
	endCause error // why it is not held any more
}

func (l *Locker) newClaim(name string) *claim {
	c := &claim{core: l.core, kind: l.kind, name: name, tag: tagOf(name)}
	c.owner = l.id + strconv.FormatUint(l.owners.Add(1), 10) + l.kind.suffix
	c.keys = l.kind.keys(name, c.tag, c.owner)
	return c
}

// validUntil leaves a tenth of the lease for clocks that drift, and for the holder to stop.
func (c *claim) validUntil(sent time.Time) time.Time { return sent.Add(c.cfg.Lease - c.cfg.Lease/10) }

// begin starts the watchdog of a claim that has been granted.
func (c *claim) begin(v answer, h *Hold) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return ErrClosed
	}
	c.claims[c] = true
	c.token.Store(v.token)
	c.state.Lock()
	defer c.state.Unlock()
	c.holds, c.updating, c.deadline = map[*Hold]bool{h: true}, make(chan struct{}, 1), c.validUntil(v.sent)
	// The deadline has a timer of its own, which no call to Redis can hold up.
	c.expiry = time.AfterFunc(time.Until(c.deadline), func() { _ = c.check() })
	if !c.cfg.FixedLease {
		c.renewal = time.AfterFunc(time.Until(v.sent.Add(c.cfg.Lease/3)), c.renew)
	}
	return nil
}

// check returns why the claim is over, or nil.
func (c *claim) check() error {
	c.state.Lock()
	endCause, lapsed := c.endCause, !time.Now().Before(c.deadline)
	c.state.Unlock()
	if endCause == nil && lapsed {
		return c.markLost(errLapsed)
	}
	return endCause
}

// lose ends the claim and its holds, unless it is over already, and returns why it is.
func (c *claim) markLost(reason error) error { return c.end(c.lostError(reason)) }

func (c *claim) lostError(reason error) error {
	return fmt.Errorf("%w: %q: %w", ErrLost, c.name, reason)
}

func (c *claim) end(cause error) error {
	c.state.Lock()
	if c.endCause == nil {
		c.endCause = cause
		if c.expiry.Stop(); c.renewal != nil {
			c.renewal.Stop()
		}
		for h := range c.holds {
			h.cancel(cause)
		}
	}
	cause = c.endCause
	c.state.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.claims, c)
	return cause
}

func (c *claim) renew() {
	if !c.enter() {
		return
	}
	defer c.busy.Done()
	ctx, cancel := context.WithTimeout(c.ctx, c.cfg.Lease)
	defer cancel()
	if c.update(ctx).err != nil {
		c.state.Lock()
		defer c.state.Unlock()
		if c.endCause == nil && c.renewal != nil {
			c.renewal.Reset(c.cfg.Lease / 30)
		}
	}
}

// update gives Redis the count and the token, and a new lease unless that is fixed.
// After a no, the claim is over.
func (c *claim) update(ctx context.Context) answer {
	select {
	case c.updating <- struct{}{}: // so that an older count cannot overtake a newer
		defer func() { <-c.updating }()
	case <-ctx.Done():
		return answer{err: ctx.Err()}
	}
	if c.check() != nil {
		return answer{}
	}
	count, lease := 1, c.cfg.Lease.Milliseconds()
	if !c.cfg.LocalReentry {
		c.state.Lock()
		count = max(len(c.holds), 1)
		c.state.Unlock()
	}
	if c.cfg.FixedLease {
		lease = 0
	}
	keys := c.keys
	if len(c.servers) == 1 {
		keys = keys[:2] // while a slot migrates, Cluster refuses a call that names an absent key
	}
	v := c.askServers(ctx, &call{c, updating, keys, []any{c.owner, lease, c.tag, count, c.token.Load()}})
	if v.err == nil && !v.yes {
		_ = c.markLost(errGone)
	}
	if v.yes = v.yes && c.check() == nil; v.yes && !c.cfg.FixedLease {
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

// confirm is update for a caller, who hears of a loss and waits no longer than ctx.
func (c *claim) confirm(ctx context.Context) error {
	v := c.runDetached(ctx, func() answer { return c.update(ctx) })
	if v.err != nil {
		c.busy.Go(c.renew) // to put right a count that may have arrived
		return fmt.Errorf("redislock: updating %q: %w", c.name, v.err)
	}
	return c.check()
}
