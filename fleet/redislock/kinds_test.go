package redislock_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/redislock"
)

func TestFairWaitersKeepTheirOrderPastDeadOnesAndTimeouts(t *testing.T) {
	t.Parallel()
	r, cfg, doomed := newRig(t), config{Lease: 900 * ms}, new(link)
	holder := r.lock(r.locker(cfg).Fair())
	for range 3 {
		r.queue(r.ctx, r.lockerOn(doomed, cfg).Fair())
	}
	hasty, cancel := context.WithCancel(r.ctx)
	defer cancel()
	r.queue(hasty, r.locker(cfg).Fair())
	var waiters []*redislock.Pending
	for range 5 {
		waiters = append(waiters, r.queue(r.ctx, r.locker(cfg).Fair()))
	}
	time.Sleep(2 * cfg.Lease)
	cancel()
	doomed.cut.Store(true)
	r.unlock(holder)
	r.refused(r.locker(cfg).Fair())
	for _, p := range waiters {
		r.unlock(r.granted(p)) // one that went out of turn would keep the lock for ever
	}
	assert.Empty(t, r.state())
}

func TestReadersShareAndTakeTurnsWithWriters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{})
	a, b := r.lock(l.Reader()), r.lock(l.Reader())
	r.refused(l.Writer())
	writer := r.queue(r.ctx, l.Writer())
	r.refused(l.Reader())
	late := []*redislock.Pending{r.queue(r.ctx, l.Reader()), r.queue(r.ctx, l.Reader())}
	lastWriter := r.queue(r.ctx, l.Writer())
	r.unlock(r.lock(l.Reader(), a), a, b) // a reentry does not queue
	r.unlock(r.granted(writer))
	r.unlock(r.granted(late[0]), r.granted(late[1]))
	r.unlock(r.granted(lastWriter))
	assert.Empty(t, r.state())
}

func TestDowngradeLetsInReadersButNoWriter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{})
	writer := r.lock(l.Writer())
	reader := r.lock(l.Reader(), writer)
	assert.Equal(t, writer.Token(), reader.Token())
	r.refused(l.Reader())
	r.unlock(r.lock(l.Writer(), writer, reader), writer)
	r.refused(l.Writer())
	r.unlock(r.lock(l.Reader()), r.lock(l.Reader(), writer, reader), reader)
	assert.Empty(t, r.state())
}

func TestEachReaderHasItsOwnLease(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{})
	for _, staying := range []config{{Lease: time.Hour, FixedLease: true}, {Lease: 900 * ms}} {
		stays := r.lock(r.locker(staying).Reader())
		r.lock(r.locker(config{Lease: 300 * ms, FixedLease: true}).Reader()) // it dies
		time.Sleep(1200 * ms)
		r.unlock(r.lock(l.Reader()))
		r.refused(l.Writer())
		r.unlock(stays)
		assert.Empty(t, r.state(), "a writer may enter at once")
	}
}

func TestLockAllIsAllOrNoneInAnyOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{})
	blocker := r.lock(l)
	_, err := l.TryLockAll(r.ctx, "A", "L", "Z")
	require.ErrorIs(t, err, redislock.ErrHeld)
	assert.Equal(t, []string{"L"}, r.state())
	r.unlock(blocker)

	var inside atomic.Int64
	var rivals sync.WaitGroup
	for _, names := range [][]string{{"a", "b"}, {"b", "c", "b"}, {"c", "a"}, {"c", "b", "a"}} {
		rivals.Go(func() {
			for range 25 {
				h, err := l.LockAll(r.ctx, names...)
				require.NoError(t, err)
				assert.EqualValues(t, 1, inside.Add(1))
				time.Sleep(ms)
				inside.Add(-1)
				r.unlock(h)
			}
		})
	}
	rivals.Wait()
	assert.Empty(t, r.state())
}

func TestQueuedWritersAreCalledOneAtATime(t *testing.T) {
	t.Parallel()
	r, network := newRig(t), new(link)
	l := r.lockerOn(network, config{}).Writer()
	holder := r.lock(l)
	var waiters []*redislock.Pending
	for range 100 {
		waiters = append(waiters, r.queue(r.ctx, l))
	}
	time.Sleep(time.Second)
	network.scripts.Store(0)
	r.unlock(holder)
	for _, p := range waiters {
		r.unlock(r.granted(p))
	}
	assert.Less(t, network.scripts.Load(), int64(800))
}

const farAhead = 4e15 // a token from a server whose clock is wrong

func TestLockAllHasOneTokenAndOneFate(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{Lease: 900 * ms})
	r.Set(r.ctx, "redisson_lock_token:{A}", int64(farAhead), 0)
	outer := r.lock(l)
	all, err := l.LockAll(redislock.WithHold(r.ctx, outer), "A", "L")
	require.NoError(t, err)
	assert.Equal(t, all.Token(), outer.Token())
	r.unlock(outer)
	r.Del(r.ctx, "A")
	r.lost(all)
	assert.ErrorIs(t, all.Unlock(r.ctx), redislock.ErrLost)
	assert.Empty(t, r.state())
	assert.Greater(t, r.lock(l).Token(), all.Token())
}

func quorum(t *testing.T, rigs []*rig, cfg config) *locker {
	var clients []redis.UniversalClient
	for _, r := range rigs {
		clients = append(clients, r.client(new(link)))
	}
	l, err := redislock.NewQuorum(clients, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

func TestQuorumOutlivesAMinorityOnly(t *testing.T) {
	t.Parallel()
	rigs := []*rig{newRig(t), newRig(t), newRig(t)}
	r, l := rigs[0], quorum(t, rigs, config{Lease: 900 * ms})
	rigs[2].HSet(r.ctx, "L", "leaving", 1)
	h := r.lock(l)
	rigs[2].Del(r.ctx, "L") // a renewal takes the server that was missed
	r.eventually(func() bool { return len(rigs[0].counts())+len(rigs[1].counts())+len(rigs[2].counts()) == 3 })
	defer rigs[1].server.Freeze()()
	time.Sleep(1500 * ms)
	require.NoError(t, context.Cause(h.Context()))
	r.refused(l)
	waiter := l.LockAsync(r.ctx, "L")
	r.unlock(h)
	h = r.granted(waiter)
	rigs[2].server.Kill()
	r.lost(h)
}

// The first renewal takes the lock on the emptied server, but that counts only from the next.
func TestQuorumRenewalDoesNotWaitForASilentServerToBreakATie(t *testing.T) {
	t.Parallel()
	rigs := []*rig{newRig(t), newRig(t), newRig(t)}
	const lease = 2400 * ms
	r := rigs[0]
	h := r.lock(quorum(t, rigs, config{Lease: lease}))
	r.eventually(func() bool { return len(rigs[0].counts())+len(rigs[1].counts())+len(rigs[2].counts()) == 3 })
	defer rigs[1].server.Freeze()()
	rigs[2].Del(r.ctx, "L")
	time.Sleep(lease)
	require.NoError(t, context.Cause(h.Context()))
	r.unlock(h)
}

func TestQuorumTokensRiseAcrossDifferentMajorities(t *testing.T) {
	t.Parallel()
	rigs := []*rig{newRig(t), newRig(t), newRig(t)}
	r, l := rigs[0], quorum(t, rigs, config{})
	r.Set(r.ctx, "redisson_lock_token:{L}", int64(farAhead), 0)
	rigs[2].HSet(r.ctx, "L", "stale", 1)
	first := r.lock(l)
	r.unlock(first)
	rigs[2].Del(r.ctx, "L")
	r.HSet(r.ctx, "L", "stale", 1)
	assert.Greater(t, r.lock(l).Token(), first.Token())
}

// These tests play Redisson's part with plain commands, in the layout of its source.

func (r *rig) listen(channel string) func() string {
	subscription := r.Subscribe(r.ctx, channel)
	r.t.Cleanup(func() { _ = subscription.Close() })
	_, err := subscription.Receive(r.ctx)
	require.NoError(r.t, err)
	return func() string {
		message, err := subscription.ReceiveMessage(r.ctx)
		require.NoError(r.t, err)
		return message.Payload
	}
}

const redissonOwner = `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:\d+`

func TestPlainLockHasRedissonsLayout(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for name, tag := range map[string]string{"L": "{L}", "a{b}c": "a{b}c"} {
		heard := r.listen("redisson_lock__channel:" + tag)
		h, err := r.locker(config{}).Lock(r.ctx, name)
		require.NoError(t, err)
		assert.Regexp(t, `^map\[`+redissonOwner+`:1\]$`, fmt.Sprint(r.HGetAll(r.ctx, name).Val()))
		assert.InDelta(t, 30, r.TTL(r.ctx, name).Val().Seconds(), 5)
		assert.Equal(t, h.Token()+1, r.Incr(r.ctx, "redisson_lock_token:"+tag).Val())
		r.unlock(h)
		assert.Equal(t, "0", heard())
	}
}

func TestRedissonsMessageMakesItsWaitersAsk(t *testing.T) {
	t.Parallel()
	for name, kind := range everyKind() {
		t.Run(name, func(t *testing.T) {
			r, channel, network := newRig(t), "redisson_lock__channel:{L}", new(link)
			r.HSet(r.ctx, "L", "java:1", 1)
			l := kind(r.lockerOn(network, config{}))
			waiters := []*redislock.Pending{l.LockAsync(r.ctx, "L")}
			if name == "read" || name == "write" {
				channel = "redisson_rwlock:{L}"
			}
			if name == "read" {
				waiters = append(waiters, l.LockAsync(r.ctx, "L"), l.LockAsync(r.ctx, "L"))
			}
			for range 100 { // far more than the timer would ask in the test's time
				asked := network.scripts.Load()
				r.Publish(r.ctx, channel, 1)
				r.eventually(func() bool { return network.scripts.Load() >= asked+int64(len(waiters)) })
			}
			r.Del(r.ctx, "L")
			for _, waiter := range waiters {
				r.unlock(r.granted(waiter))
			}
		})
	}
}

func TestReadWriteLockHasRedissonsLayout(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l, heard := r.locker(config{}), r.listen("redisson_rwlock:{L}")
	writer := r.lock(l.Writer())
	assert.Regexp(t, `^map\[`+redissonOwner+`:write:1 mode:write\]$`, fmt.Sprint(r.HGetAll(r.ctx, "L").Val()))
	r.unlock(writer)
	assert.Equal(t, "1", heard())

	r.HSet(r.ctx, "L", "mode", "read", "java:1", 1)
	r.Set(r.ctx, "{L}:java:1:rwlock_timeout:1", 1, time.Hour)
	reader := r.lock(l.Reader())
	inner := r.lock(l.Reader(), reader)
	assert.Regexp(t, `^map\[`+redissonOwner+`:2 java:1:1 mode:read\]$`, fmt.Sprint(r.HGetAll(r.ctx, "L").Val()))
	assert.Regexp(t, `^\[\{L\}:`+redissonOwner+`:rwlock_timeout:2\]$`, fmt.Sprint(r.Keys(r.ctx, "*timeout:2").Val()))
	r.unlock(inner, reader)
	assert.InDelta(t, 60, r.TTL(r.ctx, "L").Val().Minutes(), 1, "it lives as long as the other reader")
	r.refused(l.Writer())

	reader = r.lock(l.Reader())
	r.Del(r.ctx, "{L}:java:1:rwlock_timeout:1")
	r.unlock(reader)
	assert.Equal(t, "0", heard())
}
