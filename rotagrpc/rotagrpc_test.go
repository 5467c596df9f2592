package rotagrpc_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rota/rota"
	"github.com/rota/rota/discovery"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

var well = taking(2 * time.Millisecond)

func TestFaultyServerLosesFewCalls(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]behaviour{"unavailable": failing(codes.Unavailable), "exhausted": failing(codes.ResourceExhausted), "hangs": taking(time.Hour)} {
		for _, policy := range []upstream.Policy{upstream.Weighted, upstream.PeakEWMA} {
			t.Run(name+"/"+string(policy), func(t *testing.T) {
				var cfg rotagrpc.Config
				cfg.Group.Policy = policy
				lost, _ := dialAll(t, serve(t, fault, well, well, well), rotagrpc.DialOptions(cfg)...).load(200)
				assert.Less(t, lost, int64(30), "round robin would lose 50")
			})
		}
	}
}

func TestCallersOwnTroubleAndQuietStreamsBlameNobody(t *testing.T) {
	t.Parallel()
	servers := serve(t, well, well)
	var cfg rotagrpc.Config
	cfg.Group.Policy, cfg.Group.Ejection.Silence = upstream.Hash, 20*time.Millisecond
	cfg.Key = func(_ context.Context, method string) rota.Key { // streams go to one server, and calls to the other
		for n := uint64(0); ; n++ {
			if hash, _ := rota.IntKey(n).Hash(); (hash%2 == 0) == strings.HasSuffix(method, "Watch") {
				return rota.IntKey(n)
			}
		}
	}
	c := balanced(t, cfg, servers)
	for range 20 {
		_, err := c.Watch(t.Context(), &health.HealthCheckRequest{})
		require.NoError(t, err)
		require.NoError(t, c.call(time.Minute))
		assert.Equal(t, codes.ResourceExhausted, status.Code(c.call(time.Minute, grpc.MaxCallRecvMsgSize(1))))
		_, err = c.Check(t.Context(), &health.HealthCheckRequest{Service: strings.Repeat("x", 2<<10)})
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		_, err = c.Check(t.Context(), &health.HealthCheckRequest{Service: "not UTF-8: \xff"})
		assert.Equal(t, codes.Internal, status.Code(err))
		_ = c.call(time.Millisecond)
	}
	stats := c.group.Stats()
	assert.Zero(t, blame(stats))
	assert.ElementsMatch(t, []int{0, 20}, []int{stats[0].InFlight, stats[1].InFlight})
}

func TestRetryGoesToAnUntriedServerWhereThereIsOne(t *testing.T) {
	t.Parallel()
	cfg := rotagrpc.Config{ServiceConfig: `{"methodConfig":[{"name":[{}],"retryPolicy":{"maxAttempts":3,
		"initialBackoff":"0.001s","maxBackoff":"0.001s","backoffMultiplier":1,"retryableStatusCodes":["UNAVAILABLE"]}}]}`}
	cfg.Key, cfg.Group.Ejection.Disabled = func(context.Context, string) rota.Key { return rota.NoKey }, true
	down := failing(codes.Unavailable)
	c := balanced(t, cfg, serve(t, down, down, well))
	for range 40 {
		require.NoError(t, c.call(time.Minute))
	}
	only := serve(t, down)
	require.Error(t, balanced(t, cfg, only).call(time.Minute))
	assert.EqualValues(t, 3, only[0].hits.Load())
}

func TestCallsWaitForRoomUpToMaxQueue(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	var cfg rotagrpc.Config
	cfg.Group.MaxInFlight, cfg.Group.MaxQueue = 1, 3
	servers := serve(t, func(context.Context) error { <-release; return nil })
	c, results := balanced(t, cfg, servers), make(chan error, 5)
	for range 5 {
		go func() { results <- c.call(time.Minute) }()
	}
	assert.Equal(t, codes.ResourceExhausted, status.Code(<-results))
	assert.LessOrEqual(t, servers[0].hits.Load(), int64(1))
	close(release)
	for range 4 {
		assert.NoError(t, <-results)
	}
}

func TestWaitingCallsAreServedInOrder(t *testing.T) {
	t.Parallel()
	var cfg rotagrpc.Config
	cfg.Group.MaxInFlight = 1
	release, served := make(chan struct{}), make(chan string, 10)
	c := balanced(t, cfg, serve(t, func(ctx context.Context) error {
		served <- metadata.ValueFromIncomingContext(ctx, "n")[0]
		<-release
		return nil
	}))
	var calls sync.WaitGroup
	for n := range 10 {
		calls.Go(func() {
			_, err := c.Check(metadata.AppendToOutgoingContext(t.Context(), "n", fmt.Sprint(n)), &health.HealthCheckRequest{})
			assert.NoError(t, err)
		})
		eventually(t, func() bool { return len(served) == 1 && c.group.Totals().Queued == n })
	}
	assert.Equal(t, codes.DeadlineExceeded, status.Code(c.call(time.Millisecond)))
	close(release)
	calls.Wait()
	for n := range 10 {
		assert.Equal(t, fmt.Sprint(n), <-served)
	}
	assert.Zero(t, c.group.Stats()[0].InFlight)
}

func TestFirstCallWaitsForAServerThatTakesWork(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]upstream.Member[string]{"draining": {Draining: true}, "backup": {Priority: 1}} {
		t.Run(name, func(t *testing.T) {
			servers := serve(t, well, well)
			first.Value = servers[0].address
			late := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
				if address != first.Value {
					time.Sleep(map[string]time.Duration{"draining": 200, "backup": 10}[name] * time.Millisecond)
				}
				return new(net.Dialer).DialContext(ctx, "tcp", address)
			})
			c := dial(t, "test:///service", append(rotagrpc.DialOptions(rotagrpc.Config{}), late, listing(first, upstream.Member[string]{Value: servers[1].address}))...)
			require.NoError(t, c.call(time.Minute))
			assert.EqualValues(t, 1, servers[1].hits.Load())
		})
	}
}

func TestWeightsThatThePolicyCannotUseAreLoggedAndIgnored(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	cfg := rotagrpc.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	cfg.Group.Policy = upstream.Atomic
	servers := serve(t, well, well)
	list := listing(upstream.Member[string]{Value: servers[0].address}, upstream.Member[string]{Value: servers[1].address, Weight: 2})
	c := dial(t, "test:///service", append(rotagrpc.DialOptions(cfg), list)...)
	eventually(t, func() bool {
		return c.call(time.Minute) == nil && servers[0].hits.Load() > 0 && servers[1].hits.Load() > 0
	})
	require.NoError(t, c.conn.Close())
	assert.Contains(t, log.String(), "giving every server the same weight")
}

func TestGroupOutlastsAnIdleClient(t *testing.T) {
	t.Parallel()
	c := balanced(t, rotagrpc.Config{}, serve(t, well), grpc.WithIdleTimeout(300*time.Millisecond))
	require.NoError(t, c.call(time.Minute))
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Idle })
	require.NoError(t, c.call(time.Minute))
	assert.Len(t, c.group.Stats(), 1)
}

func TestResolverFollowsAFeedWithItsWeightsAndZones(t *testing.T) {
	t.Parallel()
	type list = []upstream.Member[*url.URL]
	servers, lists := serve(t, well, well, well), make(chan list, 1)
	member := func(i, weight int, zone string) upstream.Member[*url.URL] {
		return upstream.Member[*url.URL]{Value: &url.URL{Host: servers[i].address}, Weight: weight, Zone: zone}
	}
	feed := func(ctx context.Context, publish func(list) error) error {
		for {
			select {
			case members := <-lists:
				assert.NoError(t, publish(members))
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	var cfg rotagrpc.Config
	cfg.Group.Zone = "a"
	b := newBalancer(t, cfg)
	c := dial(t, "rota:///service", append(b.DialOptions(), grpc.WithResolvers(rotagrpc.Resolver(feed)))...)
	lists <- nil
	assert.Equal(t, codes.Unavailable, status.Code(c.call(time.Minute)))

	var waiting sync.WaitGroup
	waiting.Go(func() { assert.NoError(t, c.call(time.Minute, grpc.WaitForReady(true))) })
	lists <- list{member(0, 1, "a"), member(1, 3, "a"), member(2, 4, "b")}
	waiting.Wait()
	time.Sleep(100 * time.Millisecond)
	for _, s := range servers {
		s.hits.Store(0)
	}
	for range 40 {
		require.NoError(t, c.call(time.Minute))
	}
	assert.Equal(t, []int64{10, 30, 0}, []int64{servers[0].hits.Load(), servers[1].hits.Load(), servers[2].hits.Load()})
}

func TestBadConfigNamesTheCause(t *testing.T) {
	t.Parallel()
	_, err := rotagrpc.New(rotagrpc.Config{ServiceConfig: "[]"})
	require.ErrorContains(t, err, "must be a JSON object")
	var cfg rotagrpc.Config
	cfg.Group.Policy = "best"
	assert.ErrorContains(t, dialAll(t, serve(t, well), rotagrpc.DialOptions(cfg)...).call(time.Minute), `unknown policy "best"`)
}

func Example() {
	servers := discovery.Poll(discovery.DNS("api.default.svc:9000", nil), 5*time.Second)
	conn, err := grpc.NewClient("rota:///api", append(rotagrpc.DialOptions(rotagrpc.Config{}),
		grpc.WithResolvers(rotagrpc.Resolver(servers)),
		grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Println(conn.GetState()) // it connects at its first call
	// Output: IDLE
}

func TestBalancersGroupRefusesOtherSettings(t *testing.T) {
	t.Parallel()
	b, err := rotagrpc.New(rotagrpc.Config{})
	require.NoError(t, err)
	assert.ErrorContains(t, b.Group().Reconfigure(rotagrpc.Config{}.Group), "cannot change")
	assert.NoError(t, b.Close())
}
