package rotagrpc_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

func listOf(servers ...*server) (members []upstream.Member[string]) {
	for _, s := range servers {
		members = append(members, upstream.Member[string]{Value: s.address})
	}
	return members
}

func statsOf(b *rotagrpc.Balancer, id string) upstream.Stats {
	for _, s := range b.Group().Stats() {
		if s.ID == id {
			return s
		}
	}
	return upstream.Stats{}
}

func TestServerThatRefusesConnectionsIsDownWithTheCause(t *testing.T) {
	t.Parallel()
	servers, b := serve(t, well), newBalancer(t, rotagrpc.Config{})
	servers[0].Stop()
	err := dial(t, "test:///service", append(b.DialOptions(), listing(listOf(servers...)...))...).call(time.Minute)
	assert.Equal(t, codes.Unavailable, status.Code(err))
	stats := statsOf(b, servers[0].address)
	assert.Equal(t, upstream.Down, stats.State)
	assert.Regexp(t, "^cannot connect: .*(refused|reset)", stats.Reason)
}

func TestCallsWaitOnlyBrieflyForAServerThatNeverConnects(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		servers, network := serveInMemory(t, well, well)
		list, reachable := listOf(servers...), make(chan time.Time)
		list[1].Priority = 1
		b := newBalancer(t, rotagrpc.Config{})
		c := dial(t, "test:///service", append(b.DialOptions(), listing(list...), network.delaying(func(address string) <-chan time.Time {
			if address == servers[0].address {
				return reachable
			}
			return time.After(0)
		}))...)
		require.NoError(t, c.call(400*time.Millisecond), "a call with less time than the wait must take the other server")
		require.NoError(t, c.call(time.Minute))
		assert.Zero(t, servers[0].hits.Load())
		stats := statsOf(b, servers[0].address)
		assert.Equal(t, "cannot connect: no connection after 500ms", stats.Reason)
		assert.Zero(t, stats.InFlight)

		close(reachable)
		eventually(t, func() bool { return c.call(time.Minute) == nil && servers[0].hits.Load() > 0 })
	})
}

func TestNewClientFavoursNoServerForConnectingFirst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var cfg rotagrpc.Config
		cfg.Group.SlowStart = time.Hour
		servers, network := serveInMemory(t, well, well, well, well)
		c := dial(t, "test:///service", append(rotagrpc.DialOptions(cfg), listing(listOf(servers...)...), network.delaying(func(address string) <-chan time.Time {
			if address == servers[0].address {
				return time.After(0)
			}
			return time.After(10 * time.Millisecond)
		}))...)
		var streams sync.WaitGroup
		for range 40 {
			streams.Go(func() {
				_, err := c.Watch(t.Context(), &health.HealthCheckRequest{})
				assert.NoError(t, err)
			})
		}
		streams.Wait()
		synctest.Wait()
		for _, s := range servers {
			assert.EqualValues(t, 10, s.hits.Load())
		}
	})
}

func TestOnEventMayCallAClientThatIsGoingIdle(t *testing.T) {
	t.Parallel()
	var cfg rotagrpc.Config
	clients, result := make(chan client, 1), make(chan error, 1)
	cfg.Group.OnEvent = func(upstream.Event) {
		if c, first := <-clients; first {
			for c.conn.GetState() != connectivity.Idle {
				time.Sleep(time.Millisecond)
			}
			result <- c.call(time.Minute)
		}
	}
	// The client is closed only at the end, since after a deadlock that would hang too.
	conn, err := grpc.NewClient("test:///service", append(rotagrpc.DialOptions(cfg), listing(listOf(serve(t, well)...)...),
		grpc.WithIdleTimeout(100*time.Millisecond), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	c := client{HealthClient: health.NewHealthClient(conn), conn: conn}
	clients <- c
	close(clients)
	require.NoError(t, c.call(time.Minute))

	eventually(t, func() bool { return len(result) > 0 })
	assert.NoError(t, <-result)
	assert.NoError(t, conn.Close())
}
