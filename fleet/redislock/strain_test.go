package redislock_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/redislock"
	"github.com/rota/rota/internal/testrig/testserver"
)

func everyKind() map[string]func(*locker) *locker {
	all := maps.Clone(kinds)
	all["read"] = (*locker).Reader
	return all
}

func TestHoldsAreRenewedAndReleasedAtMaxmemory(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	l := r.locker(config{Lease: 900 * ms})
	var holds []*hold
	for name, kind := range everyKind() {
		h, err := kind(l).Lock(r.ctx, name)
		require.NoError(t, err)
		holds = append(holds, h)
	}
	require.NoError(t, r.ConfigSet(r.ctx, "maxmemory", "1").Err())
	_, err := l.Lock(r.ctx, "another")
	require.ErrorContains(t, err, "OOM")
	time.Sleep(1500 * ms)
	r.unlock(holds...)
	assert.Empty(t, r.state())
}

// A migration is the slot of the tag {b} on its way from the first node to the second.
type migration struct {
	from, to *rig
	cluster  *redis.ClusterClient
}

const slotOfB = 3300

func newMigration(t *testing.T) migration {
	nodes := testserver.RedisCluster(t)
	testserver.RedisClusterReplicas(t, nodes[0], nodes[1])
	m := migration{rigOn(t, nodes[0]), rigOn(t, nodes[1]), redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Addr}, MaxRedirects: 2})}
	t.Cleanup(func() { assert.NoError(t, m.cluster.Close()) })
	return m
}

func (m migration) begin() {
	r := m.from
	require.NoError(r.t, m.to.Do(r.ctx, "cluster", "setslot", slotOfB, "importing", r.ClusterMyID(r.ctx).Val()).Err())
	require.NoError(r.t, r.Do(r.ctx, "cluster", "setslot", slotOfB, "migrating", m.to.ClusterMyID(r.ctx).Val()).Err())
}

func (m migration) move(which func(key string) bool) {
	r := m.from
	for _, key := range r.Keys(r.ctx, "*").Val() {
		if which(key) {
			require.NoError(r.t, r.Migrate(r.ctx, "127.0.0.1", fmt.Sprint(m.to.server.Port), key, 0, 5*time.Second).Err())
		}
	}
}

func (m migration) finish() {
	m.move(func(string) bool { return true })
	for _, r := range []*rig{m.to, m.from} {
		require.NoError(r.t, r.Do(r.ctx, "cluster", "setslot", slotOfB, "node", m.to.ClusterMyID(r.ctx).Val()).Err())
	}
}

func TestHoldsAreRenewedAndReleasedWhileTheirSlotMigrates(t *testing.T) {
	t.Parallel()
	m := newMigration(t)
	ctx, holds := m.from.ctx, map[string]*hold{}
	var l, unreplicated *locker
	for replicas := range 2 {
		var err error
		l, err = redislock.New(m.cluster, config{Lease: 3 * time.Second, Replicas: replicas, Concurrency: 32})
		require.NoError(t, err)
		defer l.Close()
		unreplicated = cmp.Or(unreplicated, l)
		for kindName, kind := range everyKind() {
			for _, moved := range []string{"none", "lock", "rest", "all"} {
				name := fmt.Sprint("{b}", kindName, replicas, moved, "!")
				holds[name], err = kind(l).Lock(ctx, name)
				require.NoError(t, err)
			}
		}
	}
	m.begin()
	m.move(func(key string) bool {
		isLock := holds[key] != nil
		return strings.Contains(key, "all!") || isLock && strings.Contains(key, "lock!") || !isLock && strings.Contains(key, "rest!")
	})
	waiter, all := l.LockAsync(ctx, "{b}new"), make(chan error, 1)
	go func() {
		_, err := unreplicated.LockAll(ctx, "{a}other", "{b}other")
		all <- err
	}()
	time.Sleep(4 * time.Second)
	for name, h := range holds {
		holders, err := l.Holders(ctx, name)
		assert.NoError(t, err, name)
		assert.Len(t, holders, 1, name)
		assert.NoError(t, h.Unlock(ctx), name)
		assert.Zero(t, m.cluster.Exists(ctx, name).Val(), name)
	}
	m.finish()
	m.from.granted(waiter)
	require.NoError(t, <-all)

	t.Run("ReplicasNeedTheClusterClientItself", func(t *testing.T) {
		type wrapper struct{ redis.UniversalClient }
		_, err := redislock.New(wrapper{m.cluster}, config{Replicas: 1})
		require.ErrorContains(t, err, "pass the *redis.ClusterClient")

		type embedding struct{ *redis.ClusterClient }
		l, err := redislock.New(embedding{m.cluster}, config{Replicas: 1, Lease: 600 * ms})
		require.NoError(t, err)
		defer l.Close()
		for i := range 5 {
			_, err = l.TryLock(ctx, fmt.Sprint("{a}", i)) // on the third node, which has no replica
			assert.ErrorContains(t, err, "only 0 of 1 replicas")
		}
	})
}

func TestFailingRenewalIsReportedBeforeTheHoldIsLost(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]func(*rig, *link) (end func()){
		"no answer yet": func(r *rig, _ *link) func() { return r.server.Freeze() },
		"closed pipe":   func(_ *rig, l *link) func() { l.cut.Store(true); return func() { l.cut.Store(false) } },
	} {
		r, network, reports := newRig(t), new(link), make(chan error, 100)
		l := r.lockerOn(network, config{Lease: 3 * time.Second})
		l.OnRenewalError(func(name string, left time.Duration, err error) {
			assert.Equal(t, "L", name)
			assert.Positive(t, left)
			reports <- err
		})
		h := r.lock(l)
		end := fault(r, network)
		select {
		case err := <-reports:
			assert.ErrorContains(t, err, want)
		case <-h.Context().Done():
			t.Error("no report before", context.Cause(h.Context()))
		}
		end()
		r.unlock(h)
	}
}
