package redislock

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// Redisson's fenced lock adds 1 to the token counter, and starts from 1 if that is missing.
// So a counter whose tokens are in use must never expire. But most locks use no token, and
// must not leave a key for each name. By default a grant therefore makes a counter that
// expires, Token makes it last, and a release deletes one that served only its own grant.

// readGrant returns the token in a grant's reply. The last digit tells of the counter:
//
//	0       it may expire
//	1 to 8  it is kept
//	9       the grant made it, and it expires; the token is the reply plus 1
//
// A quorum's reply is that of one server, and says nothing of the others' counters.
func (c *claim) readGrant(reply int64) (token int64) {
	digit, single := reply%10, len(c.servers) == 1
	if digit != 9 {
		c.counterKept = single && digit != 0
		return reply
	}
	if single {
		c.counterMade = reply + 1
	}
	return reply + 1
}

// keepCounter also restores a counter that has gone since the grant.
var keepCounter = redis.NewScript(`
if tonumber(redis.call('get', KEYS[1]) or 0) < tonumber(ARGV[1]) then redis.call('set', KEYS[1], ARGV[1]) end
redis.call('persist', KEYS[1])
return 1`)

// keepCounters waits for Redis, so that a crash cannot come between the use of a token and
// the keeping of its counter. If Redis is slow or down, the calls go on in the background.
func (h *Hold) keepCounters() {
	var deadline time.Time
	for _, c := range h.claims {
		if c.cfg.TokenLife != 0 || c.tokenAsked.Swap(true) || c.counterKept || !c.enter() {
			continue
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(min(time.Second, c.cfg.Lease/10)) // the holder needs the rest of its lease
		}
		ctx, cancel := context.WithDeadline(c.ctx, deadline)
		c.deliver(ctx, &call{claim: c, step: acquiring, script: keepCounter, keys: c.keys[1:2], args: []any{c.token.Load()}})
		cancel()
		c.busy.Done()
	}
}

// counterToDrop returns the value at which a release may delete the counter, or 0. A counter
// that the grant did not make must stay: a paused holder may still ask for its token.
func (c *claim) counterToDrop() int64 {
	if c.cfg.TokenLife != 0 || c.tokenAsked.Load() {
		return 0
	}
	return c.counterMade
}
