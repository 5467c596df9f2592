package topology

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
)

type wrapper struct{ redis.UniversalClient }

// A limiter gives up on an ended context before it calls the client, as a MultiDBClient does.
type limiter struct{ redis.UniversalClient }

func (l limiter) Watch(ctx context.Context, fn func(*redis.Tx) error, keys ...string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.UniversalClient.Watch(ctx, fn, keys...)
}

// disguises returns a client, its auto-pipeliners, and each of those in wrappers.
func disguises(t *testing.T, client redis.UniversalClient) (all []redis.UniversalClient) {
	bases := []redis.UniversalClient{client}
	if _, isRing := client.(*redis.Ring); !isRing { // which has no auto-pipeliner
		blocking, err := client.AutoPipeline()
		require.NoError(t, err)
		async, err := client.AsyncAutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: true})
		require.NoError(t, err)
		bases = append(bases, blocking, async)
	}
	for _, base := range bases {
		all = append(all, base, wrapper{base}, &wrapper{wrapper{base}}, limiter{base})
	}
	return all
}

func TestEachKindIsFoundAlsoBehindAWrapper(t *testing.T) {
	t.Parallel()
	primary, _ := testserver.RedisWithReplica(t)
	address, sentinels := primary.Addr, []string{testserver.Sentinel(t, primary).Addr}
	nodes := []string{testserver.RedisCluster(t)[0].Addr}
	multi := func(database redis.MultiDBClientConfig) redis.UniversalClient {
		client, err := redis.NewMultiDBClient(t.Context(), &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{database}})
		require.NoError(t, err)
		return client
	}
	for _, c := range []struct {
		name   string
		client redis.UniversalClient
		kind   Kind
		err    error
	}{
		{"single", redis.NewClient(&redis.Options{Addr: address}), Single, nil},
		{"copy with a timeout", redis.NewClient(&redis.Options{Addr: address}).WithTimeout(time.Minute), Single, nil},
		{"Sentinel", redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: sentinels}), Single, nil},
		{"Sentinel with routing", redis.NewFailoverClusterClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: sentinels, RouteRandomly: true}), Cluster, nil},
		{"Cluster", redis.NewClusterClient(&redis.ClusterOptions{Addrs: nodes}), Cluster, nil},
		{"Ring", redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": address}}), 0, errRing},
		{"MultiDB of servers", multi(redis.MultiDBClientConfig{Options: &redis.Options{Addr: address}}), 0, errMultiDB},
		{"MultiDB of Clusters", multi(redis.MultiDBClientConfig{ClusterOptions: &redis.ClusterOptions{Addrs: nodes}}), 0, errMultiDB},
	} {
		t.Run(c.name, func(t *testing.T) {
			defer c.client.Close()
			for i, client := range disguises(t, c.client) {
				kind, err := Of(client)
				assert.Equal(t, c.kind, kind, "disguise %d, a %T", i, client)
				assert.Equal(t, c.err, err, "disguise %d, a %T", i, client)
				for range 5 { // a replica would refuse this write
					assert.NoError(t, client.Eval(t.Context(), "return redis.call('incr', KEYS[1])", []string{"key"}).Err())
				}
			}
		})
	}
}

// A silence is a hook that fails the test at any connection or command.
type silence struct{ t *testing.T }

func (s silence) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		s.t.Errorf("dialled %s", address)
		return next(ctx, network, address)
	}
}

func (s silence) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		s.t.Errorf("ran %v", cmd)
		return next(ctx, cmd)
	}
}

func (silence) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func TestAWrappedClientSeesNoCommand(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	defer client.Close()
	client.AddHook(silence{t})
	_, err := Of(wrapper{client})
	assert.NoError(t, err)
}
