package rotagrpc_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A behaviour is how a server answers.
type behaviour func(context.Context) error

func taking(d time.Duration) behaviour {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func failing(code codes.Code) behaviour {
	return func(context.Context) error { return status.Error(code, "on purpose") }
}

// A server is a real one. The health service stands in for an application's.
type server struct {
	health.UnimplementedHealthServer
	*grpc.Server
	address string
	behave  behaviour
	hits    atomic.Int64
}

func (s *server) Check(ctx context.Context, r *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	s.hits.Add(1)
	if r.GetService() == "sick" {
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, s.behave(ctx)
}

// Watch is a stream that stays quiet, unless it is about the service "ends".
func (s *server) Watch(r *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	s.hits.Add(1)
	if r.GetService() != "ends" {
		<-stream.Context().Done()
	}
	return nil
}

func serve(t testing.TB, behaviours ...behaviour) (servers []*server) {
	for _, behave := range behaviours {
		servers = append(servers, serveWith(t, behave))
	}
	return servers
}

func serveWith(t testing.TB, behave behaviour, options ...grpc.ServerOption) *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return serveOn(t, listener, behave, options...)
}

// A memory network has servers for tests under synctest, by their addresses.
type memory map[string]*bufconn.Listener

func serveInMemory(t testing.TB, behaviours ...behaviour) (servers []*server, network memory) {
	network = memory{}
	for i, behave := range behaviours {
		listener := bufconn.Listen(64 << 10)
		s := serveOn(t, listener, behave)
		s.address = fmt.Sprint("127.0.0.1:", 1+i)
		servers, network[s.address] = append(servers, s), listener
	}
	return servers, network
}

// delaying makes each connection wait for what its address gives.
func (m memory) delaying(until func(address string) <-chan time.Time) grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		select {
		case <-until(address):
			return m[address].DialContext(ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
}

func serveOn(t testing.TB, listener net.Listener, behave behaviour, options ...grpc.ServerOption) *server {
	s := &server{Server: grpc.NewServer(append(options, grpc.MaxRecvMsgSize(1<<10))...), address: listener.Addr().String(), behave: behave}
	health.RegisterHealthServer(s.Server, s)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	return s
}

type client struct {
	health.HealthClient
	conn  *grpc.ClientConn
	group *upstream.Group[resolver.Endpoint]
}

func dial(t testing.TB, target string, options ...grpc.DialOption) client {
	conn, err := grpc.NewClient(target, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return client{HealthClient: health.NewHealthClient(conn), conn: conn}
}

// listing is a resolver for the scheme "test" with a fixed list.
func listing(members ...upstream.Member[string]) grpc.DialOption {
	var state resolver.State
	for _, m := range members {
		state.Endpoints = append(state.Endpoints, rotagrpc.Endpoint(m))
	}
	fixed := manual.NewBuilderWithScheme("test")
	fixed.InitialState(state)
	return grpc.WithResolvers(fixed)
}

// dialAll returns once the connections have had time to be made.
func dialAll(t testing.TB, servers []*server, options ...grpc.DialOption) client {
	members := make([]upstream.Member[string], len(servers))
	for i, s := range servers {
		members[i].Value = s.address
	}
	c := dial(t, "test:///service", append(options, listing(members...))...)
	c.conn.Connect()
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Ready })
	time.Sleep(100 * time.Millisecond)
	return c
}

func newBalancer(t testing.TB, cfg rotagrpc.Config) *rotagrpc.Balancer {
	b, err := rotagrpc.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func balanced(t testing.TB, cfg rotagrpc.Config, servers []*server, options ...grpc.DialOption) client {
	b := newBalancer(t, cfg)
	c := dialAll(t, servers, append(b.DialOptions(), options...)...)
	c.group = b.Group()
	return c
}

func (c client) call(timeout time.Duration, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := c.Check(ctx, &health.HealthCheckRequest{}, options...)
	return err
}

// load makes 200 calls a second with a deadline of 1 s.
func (c client) load(calls int) (lost int64, p99 time.Duration) {
	var failed atomic.Int64
	var all sync.WaitGroup
	took, start := make([]time.Duration, calls), time.Now()
	for i := range took {
		time.Sleep(time.Until(start.Add(time.Duration(i) * 5 * time.Millisecond)))
		all.Go(func() {
			began := time.Now()
			if c.call(time.Second) != nil {
				failed.Add(1)
			}
			took[i] = time.Since(began)
		})
	}
	all.Wait()
	slices.Sort(took)
	return failed.Load(), took[calls*99/100]
}

func blame(group []upstream.Stats) (sum uint64) {
	for _, s := range group {
		sum += s.Failures + s.Busy + s.Ejections
	}
	return sum
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 20*time.Second, 2*time.Millisecond)
}
