package redislock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/redislock"
)

func (r *rig) holders(l *locker) []redislock.Holder {
	holders, err := l.Holders(r.ctx, "L")
	require.NoError(r.t, err)
	return holders
}

func TestHoldersSayWhoAndForHowLong(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		l, observer := kind(r.locker(config{Label: "gateway-3", Lease: time.Hour})), r.locker(config{})
		assert.Empty(r.t, r.holders(observer))
		r.lock(l, r.lock(l))
		holders := r.holders(observer)
		require.Len(r.t, holders, 1)
		assert.Regexp(r.t, "^gateway-3/"+redissonOwner+"$", holders[0].Owner)
		assert.Equal(r.t, 2, holders[0].Count)
		assert.InDelta(r.t, 60, holders[0].Left.Minutes(), 1)
		assert.False(r.t, holders[0].Reader)
	})
}

func TestHoldersGiveEachLiveReaderItsOwnLease(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.lock(r.locker(config{Label: "a", Lease: time.Hour}).Reader())
	r.lock(r.locker(config{Label: "b", Lease: 2 * time.Hour}).Reader())
	r.HSet(r.ctx, "L", "expired:1", 1)
	holders := r.holders(r.locker(config{}))
	require.Len(t, holders, 2)
	for i, h := range holders {
		assert.True(t, h.Reader)
		assert.InDelta(t, i+1, h.Left.Hours(), 0.1)
	}
}

func TestQuorumHoldersAreThoseOfAMajority(t *testing.T) {
	t.Parallel()
	rigs := []*rig{newRig(t), newRig(t), newRig(t)}
	r, l := rigs[0], quorum(t, rigs, config{})
	r.HSet(r.ctx, "L", "minority:1", 1)
	assert.Empty(t, r.holders(l))
	r.lock(l)
	assert.Len(t, r.holders(l), 1)
	rigs[2].server.Kill()
	_, err := l.Holders(r.ctx, "L")
	assert.ErrorContains(t, err, "asking who holds", "the missing server decides")
}

func TestPrefixKeepsProgramsApart(t *testing.T) {
	t.Parallel()
	eachKind(t, func(r *rig, kind func(*locker) *locker) {
		orders, billing := kind(r.locker(config{Prefix: "orders:"})), kind(r.locker(config{Prefix: "billing:"}))
		h := r.lock(orders)
		r.unlock(r.lock(billing), r.lock(orders, h))
		r.refused(orders)
		assert.Len(r.t, r.holders(orders), 1)
		assert.Equal(r.t, []string{"orders:L"}, r.state())
		assert.EqualValues(r.t, 1, r.Exists(r.ctx, "redisson_lock_token:{orders:L}").Val())
	})
}
