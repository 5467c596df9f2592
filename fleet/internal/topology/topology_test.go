package topology

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
)

type wrapper struct{ redis.UniversalClient }

func TestEachKindIsFoundAlsoBehindAWrapper(t *testing.T) {
	address := testserver.Redis(t).Addr
	single := redis.NewClient(&redis.Options{Addr: address})
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{address}})
	pipelined, err := cluster.AutoPipeline()
	require.NoError(t, err)
	multi, err := redis.NewMultiDBClient(context.Background(), &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{{Options: &redis.Options{Addr: address}}}})
	require.NoError(t, err)
	defer multi.Close()
	_, err = Of(multi)
	assert.Equal(t, errMultiDB, err)

	for _, c := range []struct {
		client redis.UniversalClient
		kind   Kind
		err    error
	}{
		{single, Single, nil},
		{pipelined, Cluster, nil},
		{cluster, Cluster, nil},
		{redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": address}}), 0, errRing},
	} {
		for _, client := range []redis.UniversalClient{c.client, wrapper{c.client}} {
			kind, err := Of(client)
			assert.Equal(t, c.kind, kind, "%T of %T", client, c.client)
			assert.Equal(t, c.err, err, "%T of %T", client, c.client)
		}
		_ = c.client.Close()
	}
}
