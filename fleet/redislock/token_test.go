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
	defer r.unlock(h)
	return h.Token()
}

func (r *rig) counterLife() time.Duration { return r.PTTL(r.ctx, counterKey).Val() }

const forEver = time.Duration(-1)

func TestCounterIsKeptOnceItsTokenIsUsed(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		var network link
		l := kind(r.lockerOn(&network, config{}))
		h := r.lock(l)
		token := h.Token()
		assert.Equal(r.t, forEver, r.counterLife(), "the holder may crash before it unlocks")
		r.unlock(h)
		r.unlock(r.lock(l))
		assert.Equal(r.t, forEver, r.counterLife())
		java := r.Incr(r.ctx, counterKey).Val()
		assert.Greater(r.t, java, token)

		h = r.lock(l)
		before := network.scripts.Load()
		assert.Greater(r.t, h.Token(), java)
		assert.Equal(r.t, before, network.scripts.Load(), "a counter that is kept costs no round trip")
	})
}

func TestLockThatUsesNoTokenLeavesRedissonNoCounterThatExpires(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		l := kind(r.locker(config{}))
		r.unlock(r.lock(l))
		r.unlock(r.lock(l))
		assert.EqualValues(r.t, 1, r.Incr(r.ctx, counterKey).Val())
		r.unlock(r.lock(l))
		assert.Equal(r.t, forEver, r.counterLife())
	})
}

func TestTokenIsTheCountersValueWhateverItsLastDigit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{})
	for range 12 {
		token := r.token(l)
		stored, err := r.Get(r.ctx, counterKey).Int64()
		require.NoError(t, err)
		assert.Equal(t, stored, token)
		r.Set(r.ctx, counterKey, max(token, time.Now().AddDate(1, 0, 0).Truncate(time.Hour).UnixMicro()), 0)
	}
}

func TestCounterOfAPausedHolderOutlastsTheNextHolder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	paused := r.lock(r.locker(config{}))
	r.Del(r.ctx, "L") // as when its lease ends
	r.unlock(r.lock(r.locker(config{})))
	java := r.Incr(r.ctx, counterKey).Val()
	assert.Less(t, paused.Token(), java)
}

func TestTokenOfSeveralNamesKeepsEachCounter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h, err := r.locker(config{}).LockAll(r.ctx, "L", "M")
	require.NoError(t, err)
	r.unlock(h)
	token := h.Token()
	for _, key := range []string{counterKey, "redisson_lock_token:{M}"} {
		assert.Greater(t, r.Incr(r.ctx, key).Val(), token)
		assert.Equal(t, forEver, r.PTTL(r.ctx, key).Val())
	}
}

func TestTokenThatIsUsedInAnOutageKeepsItsCounterAfterwards(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var network link
	h := r.lock(r.lockerOn(&network, config{}))
	network.cut.Store(true)
	assert.Positive(t, h.Token())
	network.cut.Store(false)
	r.eventually(func() bool { return r.counterLife() == forEver })
}

func TestCounterExpiresAndTokensStillRise(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		l := kind(r.locker(config{Lease: time.Second, TokenLife: time.Second}))
		r.token(l)
		last := r.token(l)
		r.eventually(func() bool { return r.DBSize(r.ctx).Val() == 0 })
		assert.Greater(r.t, r.token(l), last)
	})
}

func TestCounterThatIsAheadOfTheClockLastsUntilTheClockHasPassedIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{TokenLife: time.Hour})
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
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{TokenLife: time.Hour})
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
