package redislock

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

var errUnlocked = fmt.Errorf("%w: it has been unlocked", ErrLost)

// A Hold is one entry into a lock, or into several. Each needs its own Unlock. Its
// methods are safe for concurrent use.
type Hold struct {
	claims   []*claim
	token    int64
	ctx      context.Context
	cancel   context.CancelCauseFunc
	unlocked atomic.Bool
}

func newHold() *Hold {
	h := new(Hold)
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
	return h
}

// Context ends with a cause that wraps [ErrLost] before the lease can lapse, or as
// soon as the lock is seen to have gone. Unlock ends it too, with no such cause.
func (h *Hold) Context() context.Context { return holdContext{h.ctx, h} }

// A holdContext checks the deadline in Done and Err. After the process has been
// paused, the holder's goroutine may run before the timer does.
type holdContext struct {
	context.Context
	hold *Hold
}

func (c holdContext) Done() <-chan struct{} { c.hold.check(); return c.Context.Done() }
func (c holdContext) Err() error            { c.hold.check(); return c.Context.Err() }

func (h *Hold) check() {
	for _, c := range h.claims {
		_ = c.check() // a loss ends the context
	}
}

// Token returns the fencing token, which is higher for each new holder of a name.
// A resource is safe from a stale holder if it refuses tokens below the highest
// that it has seen. It may rise while held, if a LockAll re-enters the hold.
//
// The first use of a name's token makes Redis keep that name's counter; see
// Config.TokenLife. Token waits for that round trip for at most a second.
func (h *Hold) Token() int64 {
	h.keepCounters()
	if len(h.claims) == 1 {
		return h.claims[0].token.Load()
	}
	return h.token
}

// Unlock ends the hold, and with the last entry frees the lock. It returns [ErrLost]
// if the hold was lost or already unlocked, and never frees another's lock.
//
// The hold is over even if Unlock fails or ctx ends: the release carries on in the
// background. A context that has already ended is given a second.
func (h *Hold) Unlock(ctx context.Context) error {
	if h.unlocked.Swap(true) {
		return errUnlocked
	}
	h.check()
	h.cancel(nil)
	if ctx.Err() != nil { // it may be the hold's own
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
	}
	var errs []error
	for _, c := range h.claims {
		errs = append(errs, c.exit(ctx, h))
	}
	return errors.Join(errs...)
}

// reenter adds an entry to a claim.
func (c *claim) reenter(ctx context.Context, h *Hold) error {
	_ = c.check()
	c.state.Lock()
	err := c.endCause
	if err == nil && len(c.holds) == 0 {
		err = errUnlocked
	}
	if err == nil {
		c.holds[h] = true
	}
	c.state.Unlock()
	if err != nil {
		return err
	}
	h.claims = append(h.claims, c)
	if c.cfg.LocalReentry {
		return nil
	}
	return c.confirm(ctx, 0)
}

// exit removes an entry from a claim.
func (c *claim) exit(ctx context.Context, h *Hold) error {
	if !c.enter() {
		return c.markLost(ErrClosed) // Close releases it
	}
	defer c.busy.Done()
	lost := c.check()
	c.state.Lock()
	delete(c.holds, h)
	last := len(c.holds) == 0
	c.state.Unlock()
	if !last && (lost != nil || c.cfg.LocalReentry) {
		return lost
	}
	if !last {
		if err := c.confirm(ctx, 0); !errors.Is(err, errUnlocked) { // errUnlocked: another entry has just released the lock
			return err
		}
		return nil
	}

	_ = c.end(errUnlocked)
	if lost != nil {
		c.release(true) // in case Redis still has it
		return lost
	}
	v := c.deliver(ctx, c.releaseCall(true))
	if v.err != nil {
		return fmt.Errorf("redislock: releasing %q: %w", c.name, v.err)
	}
	if !v.yes {
		return c.lostError(errGone)
	}
	return nil
}

type holdKey struct{}

// A passedHold is a hold in a context, with those that were put there before it.
type passedHold struct {
	hold  *Hold
	outer *passedHold
}

// WithHold passes ownership on: under the result, locking one of h's names with the
// same locker re-enters it. [Hold.Context] does not do this, or every goroutine
// started under it would enter together. Once h is over, such a call returns [ErrLost].
func WithHold(ctx context.Context, h *Hold) context.Context {
	if h == nil {
		return ctx
	}
	outer, _ := ctx.Value(holdKey{}).(*passedHold)
	return context.WithValue(ctx, holdKey{}, &passedHold{h, outer})
}

// inherited returns the claim on a name that ctx carries, if any: of the locker's
// own kind, or failing that of another. The error says if it is no longer held.
func (l *Locker) inherited(ctx context.Context, name string) (found *claim, err error) {
	p, _ := ctx.Value(holdKey{}).(*passedHold)
	for ; p != nil; p = p.outer {
		for _, c := range p.hold.claims {
			if c.core != l.core || c.name != name {
				continue
			}
			if p.hold.unlocked.Load() {
				err = errUnlocked
			} else if found == nil || c.kind == l.kind && found.kind != l.kind {
				found = c
			}
		}
	}
	if found != nil {
		return found, found.check()
	}
	return nil, err
}
