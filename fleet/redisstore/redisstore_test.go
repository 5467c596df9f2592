package redisstore_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/fleet/redisstore"
)

func TestRingIsRefused(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	store := redisstore.New(ring)
	_, err := store.Load(t.Context(), "space")
	assert.ErrorContains(t, err, "is a Ring")
	_, err = store.CompareAndSwap(t.Context(), "space", "key", nil, []byte("value"))
	assert.ErrorContains(t, err, "is a Ring")
}
