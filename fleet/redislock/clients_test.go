package redislock_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/redislock"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestPipelinedMultiDBIsRefusedAloneAndInAQuorum(t *testing.T) {
	t.Parallel()
	address := testserver.Redis(t).Addr
	multi, err := redis.NewMultiDBClient(t.Context(), &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{{Options: &redis.Options{Addr: address}}}})
	require.NoError(t, err)
	defer multi.Close()
	pipelined, err := multi.AutoPipeline()
	require.NoError(t, err)
	_, err = redislock.New(pipelined, redislock.Config{})
	assert.ErrorContains(t, err, "is a MultiDBClient")

	single := redis.NewClient(&redis.Options{Addr: address})
	defer single.Close()
	_, err = redislock.NewQuorum([]redis.UniversalClient{single, single, pipelined}, redislock.Config{})
	assert.ErrorContains(t, err, "client 2: the client is a MultiDBClient")
}
