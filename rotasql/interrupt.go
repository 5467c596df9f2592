package rotasql

import (
	"context"
	"sync"
	"time"

	"github.com/rota/rota/upstream"
)

// An interrupt ends an attempt that has changed nothing so far, if its member hangs or has lost its
// role. The attempt and its rescue never run at once, because a session is one connection.
type interrupt struct {
	lease  lease
	route  *route // may be nil
	cancel context.CancelFunc

	timer      *time.Timer
	ignoreTerm func() bool // may be nil

	mu          sync.Mutex // guards the rest
	over, fired bool
	stopWaiting context.CancelFunc // nil until the wait for a rescue has begun
	rescue      lease
}

// A hang takes at least 200 ms to find by default, so a quicker statement needs no goroutine.
const rescueDelay = 100 * time.Millisecond

// newInterrupt returns the attempt's context too.
func newInterrupt(ctx, term context.Context, l lease, r *route) (context.Context, *interrupt) {
	in := &interrupt{lease: l, route: r}
	ctx, in.cancel = context.WithCancel(ctx)
	in.timer = time.AfterFunc(rescueDelay, in.awaitRescue)
	if term.Done() != nil {
		in.ignoreTerm = context.AfterFunc(term, func() { in.fire(lease{}) })
	}
	return ctx, in
}

func (in *interrupt) awaitRescue() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	in.mu.Lock()
	over := in.over
	in.stopWaiting = cancel
	in.mu.Unlock()
	if over {
		return
	}
	in.route.widen()
	if second, err := in.lease.Rescue(ctx); err == nil && !in.fire(second) {
		second.Exempt() // nothing was sent
		second.Done(upstream.Canceled)
	}
}

// fire reports whether it came first.
func (in *interrupt) fire(rescue lease) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.over || in.fired {
		return false
	}
	in.fired, in.rescue = true, rescue
	in.cancel()
	return true
}

// end reports whether the attempt was interrupted. The lease is zero unless a rescue did that.
// The attempt's context lasts until in.cancel.
func (in *interrupt) end() (rescue lease, fired bool) {
	if in.timer.Stop(); in.ignoreTerm != nil {
		in.ignoreTerm()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.over = true; in.stopWaiting != nil {
		in.stopWaiting()
	}
	return in.rescue, in.fired
}
