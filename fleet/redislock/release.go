package redislock

import (
	"context"
	"time"
)

// releaseCall takes the owner out of Redis, whether it holds the lock, waits for it
// or has done neither. Waiters are woken only if loud.
func (c *claim) releaseCall(loud bool) *call {
	how := "quiet"
	if loud && c.servers[0].cluster != nil {
		how = "cluster"
	} else if loud {
		how = "loud"
	}
	// The receipt need only outlast the client's resending.
	receiptLife := min(c.cfg.Lease, 10*time.Second).Milliseconds()
	return &call{c, releasing, c.keys, []any{c.owner, receiptLife, c.tag, how}}
}

// release starts a release that nobody waits for.
func (c *claim) release(loud bool) { c.spawn(func() { c.insist(c.releaseCall(loud)) }) }

// releaseNow waits for the first answer. The release goes on if that is an error, or if ctx ends.
func (c *claim) releaseNow(ctx context.Context) verdict {
	return c.detached(ctx, func() verdict {
		call := c.releaseCall(true)
		v := c.ask(c.releasing, call)
		if v.err != nil {
			c.spawn(func() { c.insist(call) })
		}
		return v
	})
}

// insist tries a release until it is answered, for up to a lease.
func (c *claim) insist(call *call) {
	ctx, cancel := context.WithTimeout(c.releasing, c.cfg.Lease)
	defer cancel()
	for pause, open := shortestPause, true; c.ask(ctx, call).err != nil && open && ctx.Err() == nil; pause = min(2*pause, c.cfg.Lease/10) {
		open = sleep(c.ctx, jitter(pause)) // Close allows one last try
	}
}
