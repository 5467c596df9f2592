package main

import (
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
)

func TestReadsGoToTheReplicaWhileItWorks(t *testing.T) {
	ctx := t.Context()
	primaryServer, replicaServer := testserver.RedisWithReplica(t)
	primary, replica := newClient(primaryServer.Addr), newClient(replicaServer.Addr)
	defer primary.Close()
	defer replica.Close()
	require.NoError(t, primary.Set(ctx, "name", "rota", 0).Err())
	require.NoError(t, primary.LPush(ctx, "list", 1).Err())
	require.EqualValues(t, 1, primary.Wait(ctx, 1, 0).Val())
	require.NoError(t, run(ctx, "name", []string{primaryServer.Addr, replicaServer.Addr}))

	group, err := newGroup(primary, replica)
	require.NoError(t, err)
	defer group.Close()
	read := func() {
		t.Helper()
		value, err := get(ctx, group, "name")
		require.NoError(t, err)
		assert.Equal(t, "rota", value)
	}

	read()
	_, err = get(ctx, group, "missing")
	require.ErrorIs(t, err, redis.Nil)
	_, err = get(ctx, group, "list")
	require.ErrorContains(t, err, "WRONGTYPE")
	assert.EqualValues(t, 3, group.Stats()[0].Picks)
	assert.Zero(t, group.Stats()[0].Failures)
	require.NoError(t, isLinked(ctx, primary))
	require.NoError(t, isLinked(ctx, replica))

	// The replica cannot log in to its primary again, and then refuses reads.
	require.NoError(t, replica.Do(ctx, "CONFIG", "SET", "replica-serve-stale-data", "no", "masterauth", "wrong").Err())
	require.NoError(t, replica.ClientKillByFilter(ctx, "TYPE", "master").Err())
	require.ErrorContains(t, isLinked(ctx, replica), "lost its primary")
	read()
	assert.EqualValues(t, 1, group.Stats()[0].Failures)

	replicaServer.Kill()
	for range 20 {
		read()
	}
}

func TestReplicaThatHasNotSyncedGetsNoReads(t *testing.T) {
	server := testserver.Redis(t, "--repl-diskless-sync", "yes", "--repl-diskless-sync-delay", "600")
	primary, empty := newClient(server.Addr), newClient(testserver.Redis(t, "--replicaof", "127.0.0.1", strconv.Itoa(server.Port)).Addr)
	defer primary.Close()
	defer empty.Close()
	require.NoError(t, primary.Set(t.Context(), "name", "rota", 0).Err())
	group, err := newGroup(primary, empty)
	require.NoError(t, err)
	defer group.Close()

	value, err := get(t.Context(), group, "name")
	require.NoError(t, err)
	assert.Equal(t, "rota", value)

	server.Kill()
	_, err = get(t.Context(), group, "name")
	require.Error(t, err)
	assert.NotErrorIs(t, err, redis.Nil, "not even as a last resort")
}
