package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/redisstore"
	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
)

func connect(t *testing.T, server *testserver.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func write(t *testing.T, store *redisstore.Store, space string) error {
	swapped, err := store.CompareAndSwap(t.Context(), space, "key", nil, []byte("value"))
	assert.Equal(t, err == nil, swapped)
	return err
}

func TestServerThatCanLoseAWriteIsRefusedWithTheSetting(t *testing.T) {
	t.Parallel()
	const durable = "--appendonly yes --appendfsync always "
	for options, want := range map[string]string{
		"":                                       "appendonly yes",
		"--rename-command CONFIG hidden":         "appendonly yes",
		"--appendonly yes":                       "appendfsync always",
		durable + "--rename-command INFO hidden": "INFO",
		durable + "--maxmemory 1gb --maxmemory-policy allkeys-lru":  "maxmemory-policy noeviction",
		durable + "--maxmemory 1gb --maxmemory-policy volatile-lru": "",
		durable + "--no-appendfsync-on-rewrite yes":                 "no-appendfsync-on-rewrite no",
		durable + "--maxmemory-policy allkeys-lru":                  "",
		durable + "--rename-command CONFIG hidden":                  "",
		durable + "--user default on nopass ~* +@all -config":       "",
	} {
		t.Run(options, func(t *testing.T) {
			client := connect(t, testserver.Redis(t, strings.Fields(options)...))
			store := redisstore.New(client)
			_, _, rangeErr := segment.FromStore(store, 1)(t.Context(), "orders", 0)
			ids, openErr := snowflake.Open(t.Context(), store, snowflake.Config{})
			if want == "" {
				require.NoError(t, rangeErr)
				require.NoError(t, openErr)
				assert.NoError(t, ids.Close())
				return
			}
			require.ErrorContains(t, rangeErr, want)
			require.ErrorContains(t, openErr, want)
			assert.Zero(t, client.DBSize(t.Context()).Val())
			assert.NoError(t, write(t, redisstore.NewUnchecked(client), "space"))
		})
	}
}

func TestEachWriteChecksTheClusterNodeThatTakesIt(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t)
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Addr}})
	defer cluster.Close()
	require.NoError(t, connect(t, nodes[0]).Do(t.Context(), "config", "set", "appendonly", "yes", "appendfsync", "always").Err())
	store := redisstore.New(struct{ redis.UniversalClient }{cluster})
	for i := range 20 {
		node, err := cluster.MasterForKey(t.Context(), fmt.Sprint("rota:ids:", i))
		require.NoError(t, err)
		err = write(t, store, fmt.Sprint(i))
		assert.Equal(t, node.Options().Addr == nodes[0].Addr, err == nil, err)
	}
}

func TestWriteCountsOnlyOnceTheReplicaHasIt(t *testing.T) {
	t.Parallel()
	primary, replica := testserver.RedisWithReplica(t)
	client := connect(t, primary)
	require.NoError(t, client.Do(t.Context(), "config", "set", "appendonly", "yes", "appendfsync", "always").Err())
	store := redisstore.New(client)
	require.NoError(t, write(t, store, "first"))

	require.NoError(t, connect(t, replica).ClientPause(t.Context(), time.Minute).Err())
	err := write(t, store, "second")
	require.ErrorContains(t, err, "only 0 of 1 replicas")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
