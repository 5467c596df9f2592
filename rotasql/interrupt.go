package rotasql

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

// An interrupt ends an attempt that has changed nothing so far, if its member hangs or has lost its
// role. The attempt and its rescue never run at once, because a session is one connection.
type interrupt struct {
	member *member
	lease  lease
	route  *route // may be nil
	cancel context.CancelFunc

	timer      *time.Timer
	ignoreTerm func() bool // nil if there is no route
	sent       atomic.Bool // the attempt has its connection, and the driver has the statement

	mu          sync.Mutex // guards the rest
	over, fired bool
	stopWaiting context.CancelFunc // nil until the wait for a rescue has begun
	rescue      lease
}

// A hang takes at least 200 ms to find by default, so a quicker statement needs no goroutine.
const rescueDelay = 100 * time.Millisecond

// newInterrupt returns the attempt's context too.
func newInterrupt(ctx, term context.Context, b *binding) (context.Context, *interrupt) {
	in := &interrupt{member: b.member, lease: b.lease, route: b.route}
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
	for ctx.Err() == nil {
		if in.mayBeOnlySlow() {
			pause.For(ctx, rescueDelay)
			continue
		}
		second, err := in.lease.Rescue(ctx)
		stays := in.mayBeOnlySlow()
		if err != nil || !stays && in.fire(second) {
			return
		}
		second.Exempt() // nothing was sent
		if second.Done(upstream.Canceled); !stays {
			return
		}
	}
}

// mayBeOnlySlow is for a statement in a pool that has no room for a ping. The group then takes slow
// statements for a hang, and a rescue would throw their work away.
func (in *interrupt) mayBeOnlySlow() bool { return in.sent.Load() && in.member.noRoomForPing.Load() }

// fire reports whether it came in time. A rescue is taken even after the end of a term, since
// the group counts its member as tried.
func (in *interrupt) fire(rescue lease) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.over || in.rescue.Node() != nil {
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
