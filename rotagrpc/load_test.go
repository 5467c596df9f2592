package rotagrpc_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthserver "google.golang.org/grpc/health"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/internal/protocol/orca"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func serveReporting(t *testing.T, behaviours ...behaviour) (servers []*server) {
	for _, behave := range behaviours {
		servers = append(servers, serveWith(t, behave, rotagrpc.ReportLoad()...))
	}
	return servers
}

// sending is a server that writes its own report.
func sending(report string) behaviour {
	return func(ctx context.Context) error { return grpc.SetTrailer(ctx, metadata.Pairs(orca.MetadataKey, report)) }
}

// fill has a client of its own keep streams open on a new server.
func fill(t *testing.T, s *server, streams int64) {
	other := dial(t, s.address)
	for range streams {
		_, err := other.Watch(t.Context(), &health.HealthCheckRequest{})
		require.NoError(t, err)
	}
	eventually(t, func() bool { return s.hits.Load() == streams })
}

// hitsOn makes 100 calls, and returns how many s got. Of two servers with no reports, each gets about 50.
func (c client) hitsOn(t *testing.T, s *server) int {
	before := s.hits.Load()
	for range 100 {
		require.NoError(t, c.call(time.Minute))
	}
	return int(s.hits.Load() - before)
}

func (c client) reports() []string {
	var trailer metadata.MD
	_ = c.call(time.Minute, grpc.Trailer(&trailer))
	return trailer[orca.MetadataKey]
}

func shortestQueue() (cfg rotagrpc.Config) {
	cfg.Group.Policy = upstream.ShortestQueue
	return cfg
}

func TestReportLoadCountsCallsAndStreams(t *testing.T) {
	t.Parallel()
	servers := serveReporting(t, failing(codes.NotFound), sending("own"))
	fill(t, servers[0], 2)
	c := dial(t, servers[0].address)
	for range 2 {
		assert.Equal(t, []string{string(orca.Message(3))}, c.reports())
	}
	assert.Equal(t, []string{"own"}, dial(t, servers[1].address).reports())

	stream, err := c.Watch(t.Context(), &health.HealthCheckRequest{Service: "ends"})
	require.NoError(t, err)
	_, err = stream.Recv()
	require.Error(t, err)
	assert.Equal(t, []string{string(orca.Message(3))}, stream.Trailer()[orca.MetadataKey])
}

func TestClientsAndProxiesAvoidAServerThatAnotherHasFilled(t *testing.T) {
	t.Parallel()
	servers := serveReporting(t, well, well)
	fill(t, servers[0], 20)
	for range 2 {
		assert.Less(t, balanced(t, shortestQueue(), servers).hitsOn(t, servers[0]), 30)
	}
	var cfg rotahttp.Config
	cfg.Group.Policy = upstream.ShortestQueue
	c, _ := proxied(t, cfg, servers)
	assert.Less(t, c.hitsOn(t, servers[0]), 30)
	assert.Empty(t, c.reports())

	cfg.HealthGRPC, cfg.Group.Check.Required, cfg.Group.Check.Interval = true, true, time.Minute
	for range 10 { // a new proxy knows only what its checks have brought
		c, transport := proxied(t, cfg, servers)
		eventually(t, func() bool {
			stats := transport.Group().Stats()
			return stats[0].State == upstream.Healthy && stats[1].State == upstream.Healthy
		})
		before := servers[0].hits.Load()
		require.NoError(t, c.call(time.Minute))
		assert.Equal(t, before, servers[0].hits.Load())
	}
}

func TestAnotherMetricIsRead(t *testing.T) {
	t.Parallel()
	cfg := shortestQueue()
	cfg.LoadMetric = "requests_in_queues" // as long as our own name
	waiting := func(count int) behaviour {
		return sending(strings.Replace(string(orca.Message(count)), orca.InFlight, cfg.LoadMetric, 1))
	}
	servers := serve(t, waiting(20), waiting(0))
	assert.Less(t, balanced(t, cfg, servers).hitsOn(t, servers[0]), 30)

	cfg.Group.Policy = upstream.LeastLoaded
	_, err := rotagrpc.New(cfg)
	assert.ErrorContains(t, err, `needs the policy "shortest-queue"`)
}

func TestUtilizationIsRead(t *testing.T) {
	t.Parallel()
	cfg := shortestQueue()
	cfg.LoadMetric = "cpu_utilization"
	using := func(cpu float64) behaviour {
		const cpuTag = 1<<3 | 1
		return sending(string(binary.LittleEndian.AppendUint64([]byte{cpuTag}, math.Float64bits(cpu))))
	}
	servers := serve(t, using(0.95), using(0.05))
	assert.Less(t, balanced(t, cfg, servers).hitsOn(t, servers[0]), 30)
}

func TestBadReportsDoNoHarm(t *testing.T) {
	t.Parallel()
	for _, report := range []string{"\x42\xff", string(orca.Message(-5)), string(orca.Message(1 << 30))} {
		servers := serveReporting(t, sending(report), well)
		assert.InDelta(t, 50, balanced(t, shortestQueue(), servers).hitsOn(t, servers[0]), 35, "%q", report)
	}
}

func TestCallsWaitForAServersOwnLimit(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	s := serve(t, func(context.Context) error { <-release; return nil })[0]
	feed := func(_ context.Context, publish func([]upstream.Member[*url.URL]) error) error {
		return publish([]upstream.Member[*url.URL]{{Value: &url.URL{Host: s.address}, MaxInFlight: 2}})
	}
	b := newBalancer(t, rotagrpc.Config{})
	var passed atomic.Int64 // calls that have got past the balancer's interceptor
	count := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		passed.Add(1)
		return invoke(ctx, method, request, reply, conn, opts...)
	}
	c := dial(t, "rota:///service", append(b.DialOptions(), grpc.WithResolvers(rotagrpc.Resolver(feed)), grpc.WithChainUnaryInterceptor(count))...)
	var calls sync.WaitGroup
	for n := range 5 {
		calls.Go(func() { assert.NoError(t, c.call(time.Minute)) })
		eventually(t, func() bool { return int(s.hits.Load())+b.Group().Totals().Queued == n+1 })
	}
	assert.EqualValues(t, 2, s.hits.Load())
	assert.EqualValues(t, 2, passed.Load(), "the others wait outside grpc-go")
	close(release)
	calls.Wait()
}

func TestShedCallsAreRefusedAndCountedOnce(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]int{"in the picker": 0, "before grpc-go": 10_000} {
		t.Run(name, func(t *testing.T) {
			var cfg rotagrpc.Config
			cfg.Group.Shed, cfg.Group.MaxInFlight = true, limit
			worker := make(chan struct{}, 1)
			c := balanced(t, cfg, serve(t, func(ctx context.Context) error {
				select {
				case worker <- struct{}{}:
					defer func() { <-worker }()
					time.Sleep(10 * time.Millisecond)
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}))
			var refused atomic.Uint64
			var calls sync.WaitGroup
			for n := 0; n < 3000 && refused.Load() < 20; n++ {
				calls.Go(func() {
					if status.Code(c.call(300*time.Millisecond)) == codes.ResourceExhausted {
						refused.Add(1)
					}
				})
				if n < 50 { // first a load that the server can carry
					calls.Wait()
				}
				time.Sleep(3 * time.Millisecond)
			}
			calls.Wait()
			assert.NotZero(t, refused.Load())
			assert.Equal(t, refused.Load(), c.group.Totals().Shed)
		})
	}
}

func ExampleReportLoad() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(rotagrpc.ReportLoad()...)
	health.RegisterHealthServer(server, healthserver.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	var cfg rotagrpc.Config
	cfg.Group.Policy = upstream.ShortestQueue
	conn, err := grpc.NewClient(listener.Addr().String(),
		append(rotagrpc.DialOptions(cfg), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer conn.Close()

	var trailer metadata.MD
	_, err = health.NewHealthClient(conn).Check(context.Background(), &health.HealthCheckRequest{}, grpc.Trailer(&trailer))
	fmt.Println("reports:", len(trailer["endpoint-load-metrics-bin"]), "error:", err)
	// Output: reports: 1 error: <nil>
}
