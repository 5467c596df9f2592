package redislock

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// An answer is what a majority of the servers said. One server is a majority of one.
type answer struct {
	yes   bool
	err   error         // there was no majority either way
	token int64         // the highest, after a yes
	sent  time.Time     // when the earliest call that got a yes was sent
	wait  time.Duration // after a no, when to ask again at the latest; 0 if unknown
}

func (v *answer) count(r reply) {
	if r.value <= 0 {
		v.wait = max(v.wait, time.Duration(-r.value)*time.Millisecond)
		return
	}
	if v.token = max(v.token, r.value); v.sent.IsZero() || r.sent.Before(v.sent) {
		v.sent = r.sent
	}
}

// tieWait is how long an acquire waits for a silent server to break a tie.
const tieWait = 50 * time.Millisecond

// askServers returns as soon as the outcome is known. Slower servers still get the call,
// because a lock on more servers survives more failures.
func (c *core) askServers(ctx context.Context, call *call) (v answer) {
	if len(c.servers) == 1 {
		r := c.servers[0].run(ctx, call)
		v.count(r)
		v.yes, v.err = r.value > 0, r.err
		return v
	}
	replies := make(chan reply, len(c.servers))
	for _, s := range c.servers {
		c.spawn(func() {
			ctx, cancel := context.WithTimeout(c.releasing, c.cfg.Lease/3)
			defer cancel()
			replies <- s.run(ctx, call)
		})
	}
	var yes, no int
	var failures []error
	var split, stuck <-chan time.Time
	all, majority := len(c.servers), len(c.servers)/2+1
	for yes+no+len(failures) < all {
		select {
		case r := <-replies:
			switch v.count(r); {
			case r.err != nil:
				failures = append(failures, r.err)
			case r.value > 0:
				yes++
			default:
				no++
			}
		case <-split:
			return v
		case <-stuck:
			v.err = noMajority(all, append(failures, errNoAnswer))
			return v
		case <-ctx.Done():
			v.err = ctx.Err()
			return v
		}
		if v.yes = yes >= majority; v.yes || no > all-majority {
			return v
		}
		if call.step == acquiring && yes+no >= majority && split == nil {
			split = time.After(tieWait)
		}
		// go-redis may wait for a silent server for longer than the lease, and the others may agree
		// at the next try. This leaves half of the lease for that.
		if call.step == updating && yes+no+len(failures) >= majority && stuck == nil {
			stuck = time.After(c.cfg.Lease / 6)
		}
	}
	if split == nil {
		v.err = noMajority(all, failures)
	}
	return v
}

func noMajority(servers int, failures []error) error {
	return fmt.Errorf("no majority among %d servers: %w", servers, errors.Join(failures...))
}
