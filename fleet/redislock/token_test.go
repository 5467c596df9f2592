package redislock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const counterKey = "redisson_lock_token:{L}"

// token takes and frees the lock "L".
func (r *rig) token(l *locker) int64 {
	r.t.Helper()
	h := r.lock(l)
	r.unlock(h)
	return h.Token()
}

func (r *rig) counterLife() time.Duration { return r.PTTL(r.ctx, counterKey).Val() }

const forEver = time.Duration(-1)

func TestCounterExpiresAndTokensStillRise(t *testing.T) {
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		l := kind(r.locker(config{Lease: time.Second, TokenLife: time.Second}))
		r.token(l)
		last := r.token(l)
		r.eventually(func() bool { return r.DBSize(r.ctx).Val() == 0 })
		assert.Greater(r.t, r.token(l), last)
	})
}

func TestCounterThatIsAheadOfTheClockLastsUntilTheClockHasPassedIt(t *testing.T) {
	r := newRig(t)
	l := r.locker(config{})
	tomorrow := time.Now().Add(24*time.Hour).Unix() * 1e6 // as after the clock has stepped back
	r.Set(r.ctx, counterKey, tomorrow, time.Minute)
	first := r.token(l)
	assert.Greater(t, first, tomorrow)
	assert.Greater(t, r.token(l), first)
	assert.InDelta(t, 25, r.counterLife().Hours(), 0.1)

	all, err := l.LockAll(r.ctx, "L", "M")
	require.NoError(t, err)
	r.unlock(all)
	assert.InDelta(t, 25, r.PTTL(r.ctx, "redisson_lock_token:{M}").Val().Hours(), 0.1)
}

func TestCounterThatRedissonUsesIsKeptForEver(t *testing.T) {
	r := newRig(t)
	l := r.locker(config{})
	for name, before := range map[string]func(){
		"Redisson made it":   func() { r.IncrBy(r.ctx, counterKey, 10) },
		"Redisson raised it": func() { r.token(l); r.Incr(r.ctx, counterKey) },
		"the config says so": func() { r.token(l); r.token(r.locker(config{TokenLife: -1})) },
	} {
		r.FlushAll(r.ctx)
		before()
		r.token(l)
		last := r.token(l)
		assert.Equal(t, forEver, r.counterLife(), name)
		assert.Greater(t, r.Incr(r.ctx, counterKey).Val(), last, name)
	}
}
