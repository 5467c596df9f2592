package redisstore_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/redisstore"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestRingIsRefused(t *testing.T) {
	t.Parallel()
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	store := redisstore.New(ring)
	_, err := store.Load(t.Context(), "space")
	assert.ErrorContains(t, err, "is a Ring")
	_, err = store.CompareAndSwap(t.Context(), "space", "key", nil, []byte("value"))
	assert.ErrorContains(t, err, "is a Ring")
}

func TestPipelinedMultiDBIsRefused(t *testing.T) {
	t.Parallel()
	multi, err := redis.NewMultiDBClient(t.Context(), &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{{Options: &redis.Options{Addr: testserver.Redis(t).Addr}}}})
	require.NoError(t, err)
	defer multi.Close()
	pipelined, err := multi.AutoPipeline()
	require.NoError(t, err)
	store := redisstore.New(pipelined)
	_, err = store.Load(t.Context(), "space")
	assert.ErrorContains(t, err, "is a MultiDBClient")
	_, err = store.CompareAndSwap(t.Context(), "space", "key", nil, []byte("value"))
	assert.ErrorContains(t, err, "is a MultiDBClient")
}
