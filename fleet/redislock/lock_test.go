package redislock_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/redislock"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestLockExcludesReentersAndGivesRisingTokens(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		for local, count := range map[bool]string{false: "2", true: "1"} {
			l := kind(r.locker(config{LocalReentry: local}))
			outer := r.lock(l)
			_, err := l.TryLock(outer.Context(), "L")
			require.ErrorIs(r.t, err, redislock.ErrHeld, "the context alone does not carry the hold")
			inner := r.lock(l, outer)
			assert.Equal(r.t, []string{count}, r.counts())
			assert.Equal(r.t, outer.Token(), inner.Token())

			r.unlock(outer)
			assert.ErrorIs(r.t, outer.Unlock(r.ctx), redislock.ErrLost)
			assert.Equal(r.t, context.Canceled, context.Cause(outer.Context()))
			assert.Equal(r.t, []string{"1"}, r.counts())
			require.NoError(r.t, inner.Context().Err())
			require.NoError(r.t, inner.Unlock(inner.Context()))
			assert.Empty(r.t, r.state())

			r.FlushAll(r.ctx)
			next := r.lock(l)
			assert.Greater(r.t, next.Token(), outer.Token(), "even without the counter")
			r.unlock(next)
		}
	})
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for local, want := range map[bool]int64{false: 4, true: 2} {
		network := new(link)
		l := r.lockerOn(network, config{LocalReentry: local})
		for range 2 { // the first time loads the scripts
			network.scripts.Store(0)
			outer := r.lock(l)
			r.unlock(r.lock(l, outer), outer)
		}
		assert.Equal(t, want, network.scripts.Load())
	}
}

func TestEveryScriptMayBeDeliveredTwice(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		for _, kind := range []func(*locker) *locker{kind, (*locker).Reader} {
			var replies atomic.Int64
			l := kind(r.lockerOn(&link{drop: func() bool { return replies.Add(1)%2 == 1 }}, config{}))
			outer := r.lock(l)
			assert.Equal(r.t, []string{"1"}, r.counts())
			inner := r.lock(l, outer)
			assert.Equal(r.t, []string{"2"}, r.counts())
			r.unlock(inner)
			assert.Equal(r.t, []string{"1"}, r.counts())
			r.unlock(outer)
			assert.Empty(r.t, r.state())
			assert.EqualValues(r.t, 8, replies.Load())
		}
	})
}

func TestCancelledAcquireLeavesNothing(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		l := kind(r.locker(config{Lease: time.Hour}))
		r.unlock(r.lock(l))
		before := r.Get(r.ctx, "redisson_lock_token:{L}").Val()
		thaw := r.server.Freeze()
		ctx, cancel := context.WithTimeout(r.ctx, 200*ms)
		defer cancel()
		_, err := l.Lock(ctx, "L")
		thaw()
		require.ErrorIs(r.t, err, context.DeadlineExceeded)
		r.eventually(func() bool { return r.Get(r.ctx, "redisson_lock_token:{L}").Val() != before && len(r.state()) == 0 })
	})
}

func TestWatchdogRenewsAndAFixedLeaseEnds(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		fixed := kind(r.locker(config{Lease: 500 * ms, FixedLease: true}))
		first := r.lock(fixed)
		inner := r.lock(fixed, first)
		second := r.lock(kind(r.locker(config{Lease: 900 * ms})))
		require.Error(r.t, first.Context().Err(), "it ended before the lease did")
		r.lost(inner)
		assert.ErrorIs(r.t, inner.Unlock(r.ctx), redislock.ErrLost)
		assert.ErrorIs(r.t, first.Unlock(r.ctx), redislock.ErrLost)
		time.Sleep(1200 * ms)
		require.NoError(r.t, second.Context().Err())
		r.unlock(second)
	})
}

func TestHolderThatIsCutOffLearnsFirst(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		network := new(link)
		a := kind(r.lockerOn(network, config{Lease: 900 * ms, LocalReentry: true}))
		first := r.lock(a)
		ended := first.Context().Done()
		network.cut.Store(true)
		second := r.lock(kind(r.locker(config{})))
		select {
		case <-ended:
		default:
			r.t.Fatal("two holders have live contexts")
		}
		assert.Greater(r.t, second.Token(), first.Token())
		network.cut.Store(false)
		_, err := a.Lock(redislock.WithHold(r.ctx, first), "L")
		assert.ErrorIs(r.t, err, redislock.ErrLost)
		assert.ErrorIs(r.t, first.Unlock(r.ctx), redislock.ErrLost)
		r.unlock(second)

		again := r.lock(a)
		time.Sleep(1200 * ms)
		r.unlock(again) // the new hold was renewed
	})
}

func TestLostKeyIsFoundByRenewalReentryAndUnlock(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		gone := func(l *locker) *hold { defer r.Del(r.ctx, "L"); return r.lock(l) }
		renewed := gone(kind(r.locker(config{Lease: 900 * ms})))
		r.lost(renewed)
		assert.ErrorContains(r.t, context.Cause(renewed.Context()), "no longer has it")

		l := kind(r.locker(config{}))
		reentered, unlocked := gone(l), gone(l)
		heir := r.lock(l)
		_, err := l.TryLock(redislock.WithHold(r.ctx, reentered), "L")
		assert.ErrorIs(r.t, err, redislock.ErrLost)
		r.lost(reentered)
		assert.ErrorIs(r.t, unlocked.Unlock(r.ctx), redislock.ErrLost)
		r.unlock(heir)
	})
}

func TestReleaseWakesOneWaiterAtATime(t *testing.T) {
	t.Parallel()
	r, network := newRig(t), new(link)
	holder, l := r.lock(r.locker(config{})), r.lockerOn(network, config{})
	var waiters sync.WaitGroup
	for range 50 {
		waiters.Go(func() { r.unlock(r.lock(l)) })
	}
	time.Sleep(time.Second)
	network.scripts.Store(0)
	r.unlock(holder)
	waiters.Wait()
	assert.Less(t, network.scripts.Load(), int64(300), "no stampede")
	r.eventually(func() bool { return len(r.PubSubChannels(r.ctx, "*").Val()) == 0 })
}

func TestThousandLocksAndWaitersNeedFewConnections(t *testing.T) { // not parallel: its renewals need the processor
	r := newRig(t)
	l := r.locker(config{Lease: 6 * time.Second})
	release := make(chan struct{})
	var all sync.WaitGroup
	for i := range 2000 {
		all.Go(func() {
			h, err := l.Lock(r.ctx, fmt.Sprint("L", i/2))
			if <-release; assert.NoError(t, err) {
				assert.NoError(t, h.Unlock(r.ctx))
			}
		})
	}
	r.eventually(func() bool { time.Sleep(100 * ms); return len(r.PubSubChannels(r.ctx, "*").Val()) == 1000 })
	time.Sleep(2500 * ms) // for a round of renewals
	close(release)
	all.Wait()
	assert.LessOrEqual(t, strings.Count(r.ClientList(r.ctx).Val(), "\n"), 10+1)
	assert.Empty(t, r.state())
}

func TestCloseEndsWaitsAndReleasesHolds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{}).Fair()
	h := r.lock(l)
	p := r.queue(context.Background(), l)
	require.NoError(t, l.Close())
	_, err := p.Result()
	assert.ErrorIs(t, err, redislock.ErrClosed)
	r.lost(h)
	assert.ErrorIs(t, h.Unlock(r.ctx), redislock.ErrLost)
	assert.Empty(t, r.state())
}

func TestAsyncLockThatIsNeverCollectedIsReleased(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ctx, cancel := context.WithCancel(r.ctx)
	l := r.locker(config{})
	forgotten, collected := l.LockAsync(ctx, "forgotten"), r.granted(l.LockAsync(ctx, "L"))
	<-forgotten.Done()
	cancel()
	r.eventually(func() bool { return len(r.state()) == 1 })
	_, err := forgotten.Result()
	assert.ErrorIs(t, err, context.Canceled)
	r.unlock(collected)
}

func TestReplicasMustConfirm(t *testing.T) {
	t.Parallel()
	primary, replica := testserver.RedisWithReplica(t)
	r := rigOn(t, primary)
	l := r.locker(config{Replicas: 1, Lease: 1500 * ms})
	h := r.lock(l)
	assert.Equal(t, []string{"1"}, rigOn(t, replica).counts())
	defer replica.Freeze()()
	_, err := l.Lock(r.ctx, "other")
	assert.ErrorContains(t, err, "only 0 of 1 replicas")
	r.lost(h)
	r.eventually(func() bool { return len(r.state()) == 0 })
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := redislock.New(r.Client, config{Lease: 30})
	assert.ErrorContains(t, err, "Lease is 30ns")
	_, err = redislock.New(r.Client, config{Label: "two\nlines"})
	assert.ErrorContains(t, err, "printable text")
	l := r.locker(config{})
	_, err = l.Lock(r.ctx, "")
	assert.ErrorContains(t, err, "needs a name")
	r.Set(r.ctx, "text", "x", 0)
	_, err = l.Lock(r.ctx, "text")
	assert.ErrorContains(t, err, "WRONGTYPE")
	_, err = l.Writer().Lock(redislock.WithHold(r.ctx, r.lock(l.Reader())), "L")
	assert.ErrorContains(t, err, "own read hold")
}

func TestFailedUnlockIsFinishedInTheBackground(t *testing.T) {
	t.Parallel()
	r, network := newRig(t), new(link)
	h := r.lock(r.lockerOn(network, config{Lease: time.Hour}))
	network.cut.Store(true)
	require.ErrorContains(t, h.Unlock(context.Background()), "releasing")
	network.cut.Store(false)
	r.eventually(func() bool { return len(r.state()) == 0 })
}
