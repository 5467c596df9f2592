package rotagrpc_test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/rota/rota"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

// burst starts calls, and gives them time to begin waiting. wait returns when they have ended.
func burst(calls int, call func()) (wait func()) {
	var started, ended sync.WaitGroup
	started.Add(calls)
	for range calls {
		ended.Go(func() { started.Done(); call() })
	}
	started.Wait()
	time.Sleep(150 * time.Millisecond)
	return ended.Wait
}

func TestBurstBeforeAServerIsReadyCostsAFewPicksForEachCall(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"new", "waking", "server's own limit", "server refuses at first", "streams"} {
		synctest.Test(t, func(t *testing.T) {
			const calls = 1000
			var picks atomic.Int64 // Key runs once before a call joins the queue, and once in each pick
			cfg := rotagrpc.Config{Key: func(context.Context, string) rota.Key { picks.Add(1); return rota.NoKey }}
			servers, network := serveInMemory(t, func(context.Context) error { return nil })
			list := listOf(servers...)
			if name == "server's own limit" {
				list[0].MaxInFlight = 2
			} else {
				cfg.Group.MaxInFlight = 2
			}
			var reachable atomic.Bool
			refuses := name == "server refuses at first"
			feed := func(ctx context.Context, publish func([]upstream.Member[*url.URL]) error) error {
				for !refuses && !reachable.Load() && ctx.Err() == nil {
					time.Sleep(time.Millisecond)
				}
				return publish([]upstream.Member[*url.URL]{{ID: "a", Value: &url.URL{Host: list[0].Value}, MaxInFlight: list[0].MaxInFlight}})
			}
			options := append(rotagrpc.DialOptions(cfg), grpc.WithResolvers(rotagrpc.Resolver(feed)),
				grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 10 * time.Millisecond, MaxDelay: 10 * time.Millisecond}, MinConnectTimeout: time.Minute}),
				grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
					if !reachable.Load() {
						return nil, net.ErrClosed
					}
					return network[address].DialContext(ctx)
				}))
			if name == "waking" {
				options = append(options, grpc.WithIdleTimeout(500*time.Millisecond))
			}
			c := dial(t, "rota:///service", options...)
			if name == "waking" {
				reachable.Store(true)
				require.NoError(t, c.call(time.Minute))
				eventually(t, func() bool { return c.conn.GetState() == connectivity.Idle })
				synctest.Wait() // grpc-go closes the balancer a moment after that
				reachable.Store(false)
			}
			wait := burst(calls, func() {
				if name != "streams" {
					assert.NoError(t, c.call(time.Minute, grpc.WaitForReady(refuses)))
				} else if s, err := c.Watch(t.Context(), &health.HealthCheckRequest{Service: "ends"}); assert.NoError(t, err) {
					_, _ = s.Recv()
				}
			})
			reachable.Store(true)
			wait()
			assert.Less(t, picks.Load(), int64(5*calls), name)
		})
	}
}

func TestBurstOnANewClientEndsAsSingleCallsDo(t *testing.T) {
	t.Parallel()
	cfg := rotagrpc.Config{Group: upstream.Config[resolver.Endpoint]{MaxInFlight: 2}}
	silent := func(t *testing.T) (client, *manual.Resolver) {
		r := manual.NewBuilderWithScheme("test")
		return dial(t, "test:///service", append(rotagrpc.DialOptions(cfg), grpc.WithResolvers(r))...), r
	}
	t.Run("the client is closed", func(t *testing.T) {
		c, _ := silent(t)
		wait := burst(100, func() { assert.Equal(t, codes.Canceled, status.Code(c.call(time.Minute))) })
		require.NoError(t, c.conn.Close())
		wait()
	})
	t.Run("the resolver fails while older calls wait for ready", func(t *testing.T) {
		c, r := silent(t)
		older := burst(100, func() { assert.Error(t, c.call(time.Minute, grpc.WaitForReady(true))) })
		wait := burst(100, func() { assert.Equal(t, codes.Unavailable, status.Code(c.call(time.Minute))) })
		r.CC().ReportError(net.ErrClosed)
		wait()
		require.NoError(t, c.conn.Close())
		older()
	})
	t.Run("the server refuses", func(t *testing.T) {
		servers := serve(t, well)
		servers[0].Stop()
		c := dial(t, "test:///service", append(rotagrpc.DialOptions(cfg), listing(listOf(servers...)...))...)
		burst(100, func() { assert.Equal(t, codes.Unavailable, status.Code(c.call(time.Minute))) })()
		err := c.call(100*time.Millisecond, grpc.WaitForReady(true))
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		assert.Regexp(t, "refused|reset", err)
	})
	t.Run("the service config has a timeout", func(t *testing.T) {
		cfg := cfg
		cfg.ServiceConfig = `{"methodConfig": [{"name": [{}], "timeout": "0.2s"}]}`
		c := dial(t, "test:///service", append(rotagrpc.DialOptions(cfg), listing(listOf(serve(t, well)...)...),
			memory{}.delaying(func(string) <-chan time.Time { return nil }))...)
		burst(100, func() { assert.Equal(t, codes.DeadlineExceeded, status.Code(c.call(time.Minute))) })()
	})
}

func TestLaterInterceptorMayHoldABurstUntilItsOwnCallEnds(t *testing.T) {
	t.Parallel()
	var c client
	var once sync.Once
	logIn := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if request.(*health.HealthCheckRequest).GetService() != "login" {
			once.Do(func() {
				time.Sleep(100 * time.Millisecond) // for the rest of the burst to arrive
				_, err := c.Check(ctx, &health.HealthCheckRequest{Service: "login"})
				assert.NoError(t, err)
			})
		}
		return invoke(ctx, method, request, reply, conn, opts...)
	}
	c = dial(t, "test:///service", append(rotagrpc.DialOptions(rotagrpc.Config{}), listing(listOf(serve(t, well)...)...), grpc.WithChainUnaryInterceptor(logIn))...)
	burst(100, func() { assert.NoError(t, c.call(20*time.Second)) })()
}

// A pickerCounter is our balancer under another name. It counts the pickers that it makes.
type pickerCounter struct {
	balancer.ClientConn
	pickers *atomic.Int64
}

func (pickerCounter) Name() string { return "counted" }

func (p pickerCounter) Build(conn balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	return balancer.Get(rotagrpc.Name).Build(pickerCounter{conn, p.pickers}, opts)
}

func (p pickerCounter) UpdateState(state balancer.State) {
	p.pickers.Add(1)
	p.ClientConn.UpdateState(state)
}

func TestServersThatConnectTogetherShareTheirPickers(t *testing.T) {
	t.Parallel()
	const servers = 400
	var pickers atomic.Int64 // each one costs a pass over all servers
	balancer.Register(pickerCounter{pickers: &pickers})
	s, list := serveWith(t, well), make([]upstream.Member[string], servers)
	for i := range list {
		list[i].Value = fmt.Sprint("server-", i)
	}
	c := dial(t, "test:///service", append(rotagrpc.DialOptions(rotagrpc.Config{}), listing(list...),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"counted": {}}]}`), grpc.WithNoProxy(),
		grpc.WithContextDialer(func(ctx context.Context, name string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
			return namedConn{conn, name}, err
		}))...)
	used := map[string]bool{}
	for deadline := time.Now().Add(time.Minute); len(used) < servers; {
		require.True(t, time.Now().Before(deadline), "only %d servers are in use", len(used))
		var from peer.Peer
		require.NoError(t, c.call(time.Minute, grpc.Peer(&from)))
		used[from.Addr.String()] = true
	}
	t.Log(pickers.Load(), "pickers")
	assert.Less(t, pickers.Load(), int64(servers/2))
}

// A namedConn lets one server stand in for many.
type namedConn struct {
	net.Conn
	name string
}

func (c namedConn) RemoteAddr() net.Addr { return &net.UnixAddr{Name: c.name} }

func TestOnEventMayCloseItsClient(t *testing.T) {
	t.Parallel()
	var cfg rotagrpc.Config
	conns, closed := make(chan *grpc.ClientConn, 1), make(chan error, 1)
	cfg.Group.OnEvent = func(upstream.Event) {
		if conn, first := <-conns; first {
			closed <- conn.Close()
		}
	}
	conn, err := grpc.NewClient("test:///service", append(rotagrpc.DialOptions(cfg), listing(listOf(serve(t, well)...)...),
		grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	conns <- conn
	close(conns)
	_ = client{HealthClient: health.NewHealthClient(conn)}.call(time.Minute) // it races with Close
	eventually(t, func() bool { return len(closed) > 0 })
	assert.NoError(t, <-closed)
}

func TestClosingAClientWaitsOnlyBrieflyForOnEvent(t *testing.T) {
	t.Parallel()
	for takes, waits := range map[time.Duration]time.Duration{30 * time.Millisecond: 30 * time.Millisecond, time.Hour: 100 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			var cfg rotagrpc.Config
			cfg.Group.OnEvent = func(upstream.Event) { time.Sleep(takes) }
			c := dial(t, "test:///service", append(rotagrpc.DialOptions(cfg), listing(upstream.Member[string]{Value: "a"}), grpc.WithNoProxy(),
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() }))...)
			go func() { _ = c.call(time.Minute) }()
			synctest.Wait()
			began := time.Now()
			require.NoError(t, c.conn.Close())
			assert.Equal(t, waits, time.Since(began))
			time.Sleep(takes) // no goroutine may be left after this
		})
	}
}
