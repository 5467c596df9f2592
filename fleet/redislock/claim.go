package redislock

import (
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
	token     atomic.Int64  // what its holders see; raised under state
	stored    atomic.Bool   // the counter of the server, or of a majority, has the token
	updating  chan struct{} // a lock that a context can give up on

	// See counter.go. The first two are set before the claim begins.
	counterKept bool        // the grant found that the counter never expires
	counterMade int64       // the value of a counter that the grant made, or 0
	tokenAsked  atomic.Bool // a holder has called Token

	state    sync.Mutex     // guards the rest
	holds    map[*Hold]bool // one for each entry
	deadline time.Time
	expiry   *time.Timer
	renewal  *time.Timer
	endCause error // why it is not held any more
}

func (l *Locker) newClaim(name string) *claim {
	key := l.cfg.Prefix + name
	c := &claim{core: l.core, kind: l.kind, name: name, tag: tagOf(key)}
	c.owner = l.id + strconv.FormatUint(l.owners.Add(1), 10) + l.kind.suffix
	c.keys = l.kind.keys(key, c.tag, c.owner)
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
	c.stored.Store(len(c.servers) == 1)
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

// markLost ends the claim and its holds, unless it is over already, and returns why it is.
func (c *claim) markLost(reason error) error { return c.end(c.lostError(reason)) }

func (c *claim) lostError(reason error) error {
	return fmt.Errorf("%w: %q: %w", ErrLost, c.name, reason)
}

func (c *claim) end(cause error) error {
	c.state.Lock()
	if c.endCause == nil {
		c.endCause = cause
		c.expiry.Stop()
		if c.renewal != nil {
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
