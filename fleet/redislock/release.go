package redislock

import (
	"context"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

// releaseCall takes the owner out of Redis, whether it holds the lock, waits for it
// or has done neither.
func (c *claim) releaseCall(notifyWaiters bool) *call {
	how := "quiet"
	if notifyWaiters && c.servers[0].isCluster {
		how = "cluster"
	} else if notifyWaiters {
		how = "loud"
	}
	// The receipt must last for as long as go-redis may send the call again.
	receiptLife := min(c.cfg.Lease, 10*time.Second).Milliseconds()
	return c.newCall(releasing, c.keys, c.owner, receiptLife, c.tag, how, c.counterToDrop())
}

// release starts a release that nobody waits for.
func (c *claim) release(notifyWaiters bool) {
	c.spawn(func() { c.retry(c.releaseCall(notifyWaiters)) })
}

// deliver waits for a call's first answer. The call goes on if that is an error, or if ctx ends.
func (c *claim) deliver(ctx context.Context, call *call) answer {
	return c.runDetached(ctx, func() answer {
		v := c.askServers(c.releasing, call)
		if v.err != nil {
			c.spawn(func() { c.retry(call) })
		}
		return v
	})
}

// retry sends a call until it is answered, for up to a lease.
func (c *claim) retry(call *call) {
	ctx, cancel := context.WithTimeout(c.releasing, c.cfg.Lease)
	defer cancel()
	backoff := pause.Backoff{First: 10 * time.Millisecond, Longest: c.cfg.Lease / 10}
	for lastTry := false; c.askServers(ctx, call).err != nil && !lastTry && ctx.Err() == nil; {
		lastTry = !backoff.Wait(c.ctx) // after Close there is one more
	}
}
