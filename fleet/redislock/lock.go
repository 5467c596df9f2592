package redislock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

const longestName = 1024

// Lock waits for a lock. The context bounds only the wait, and if it ends nothing
// is left behind. If Redis cannot be reached, Lock fails when the client gives up,
// but once it is waiting it goes on waiting through an outage. A hold lasts until it is unlocked.
func (l *Locker) Lock(ctx context.Context, name string) (*Hold, error) {
	return l.lock(ctx, []string{name}, true)
}

// TryLock is [Locker.Lock] that returns [ErrHeld] instead of waiting.
func (l *Locker) TryLock(ctx context.Context, name string) (*Hold, error) {
	return l.lock(ctx, []string{name}, false)
}

// LockAll takes several locks as one hold, which is lost if any of them is. It
// holds none while it waits, so it cannot deadlock, but busy names can starve it.
// Its one token is good for every name.
func (l *Locker) LockAll(ctx context.Context, names ...string) (*Hold, error) {
	return l.lock(ctx, slices.Compact(slices.Sorted(slices.Values(names))), true)
}

// TryLockAll is [Locker.LockAll] that returns [ErrHeld] instead of waiting.
func (l *Locker) TryLockAll(ctx context.Context, names ...string) (*Hold, error) {
	return l.lock(ctx, slices.Compact(slices.Sorted(slices.Values(names))), false)
}

func checkNames(names []string) error {
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return name == "" || len(name) > longestName }) {
		return fmt.Errorf("redislock: a lock needs a name of 1 to %d bytes", longestName)
	}
	return nil
}

func (l *Locker) lock(ctx context.Context, names []string, wait bool) (*Hold, error) {
	switch err := checkNames(names); {
	case err != nil:
		return nil, err
	case len(l.servers) > 1 && l.kind != plain:
		return nil, fmt.Errorf("redislock: a quorum has no %s locks, as its servers would not agree on a queue", l.kind.name)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !l.enter():
		return nil, ErrClosed
	}
	defer l.busy.Done()
	if ctx.Done() == nil {
		ctx = untilClose{l.ctx, ctx}
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.ctx, cancel)()
	}

	backoff := pause.Backoff{First: time.Millisecond, Longest: 100 * time.Millisecond}
	for {
		h := newHold()
		at, err := l.takeAll(ctx, h, names, wait)
		if err == nil {
			return h, nil
		}
		for _, c := range h.claims {
			_ = c.exit(ctx, h) // the release carries on by itself
		}
		if l.ctx.Err() != nil {
			return nil, ErrClosed
		}
		if !wait || !errors.Is(err, ErrHeld) && !keysAreSplit(err) {
			return nil, err
		}
		// Next time, wait for the name that was held.
		names[0], names[at] = names[at], names[0]
		backoff.Wait(ctx)
	}
}

// takeAll waits only for the first name. After an error it says which one failed.
func (l *Locker) takeAll(ctx context.Context, h *Hold, names []string, wait bool) (at int, err error) {
	for at, name := range names {
		if err := l.take(ctx, h, name, wait && at == 0); err != nil {
			return at, err
		}
		h.token = max(h.token, h.claims[at].token.Load())
	}
	// The token is the highest of several counters. The others must be raised to it, or
	// the next holder could get a lower one from them.
	for at, c := range h.claims {
		if err := c.raiseToken(ctx, h.token); err != nil {
			return at, err
		}
	}
	return 0, context.Cause(h.Context())
}

// take adds one name to a hold.
func (l *Locker) take(ctx context.Context, h *Hold, name string, wait bool) error {
	outer, err := l.inherited(ctx, name)
	switch {
	case err != nil:
		return err
	case outer == nil:
		return l.acquire(ctx, h, name, nil, wait)
	case outer.kind == l.kind:
		return outer.reenter(ctx, h)
	case outer.kind != write || l.kind != read:
		return fmt.Errorf("redislock: the %s lock %q would wait for ever for the caller's own %s hold", l.kind.name, name, outer.kind.name)
	}
	if err = l.acquire(ctx, h, name, outer, false); errors.Is(err, ErrHeld) {
		return outer.markLost(errGone)
	}
	return err
}

// A Pending is a wait for a lock that goes on in the background.
type Pending struct {
	done   chan struct{}
	result func() (*Hold, error)
}

// LockAsync starts [Locker.Lock] and returns at once. If ctx ends before
// [Pending.Result] is called, the wait stops or the lock is released. So a select
// that takes another branch need only cancel ctx.
func (l *Locker) LockAsync(ctx context.Context, name string) *Pending {
	p := &Pending{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		h, err := l.Lock(ctx, name)
		if err != nil {
			p.result = func() (*Hold, error) { return nil, err }
			return
		}
		keep := context.AfterFunc(ctx, func() { _ = h.Unlock(ctx) })
		p.result = sync.OnceValues(func() (*Hold, error) {
			if !keep() {
				return nil, ctx.Err()
			}
			return h, nil
		})
	}()
	return p
}

// Done is closed when Result will not block.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Result waits for the outcome. The hold is then the caller's to unlock.
func (p *Pending) Result() (*Hold, error) {
	<-p.done
	return p.result()
}
