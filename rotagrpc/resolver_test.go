package rotagrpc_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

func urlsOf(servers ...*server) urlList {
	list := make(urlList, len(servers))
	for i, s := range servers {
		list[i].Value = &url.URL{Host: s.address}
	}
	return list
}

func following(t *testing.T, b *rotagrpc.Balancer, feed discovery.Feed[*url.URL], options ...grpc.DialOption) client {
	c := dial(t, "rota:///service", append(append(b.DialOptions(), options...), grpc.WithResolvers(rotagrpc.Resolver(feed)))...)
	c.group = b.Group()
	return c
}

func TestClientThatWakesWithoutDiscoveryKeepsItsListAndDrains(t *testing.T) {
	t.Parallel()
	for name, away := range map[string]behaviour{"fails": func(context.Context) error { return errors.New("away") }, "hangs": taking(time.Hour)} {
		t.Run(name, func(t *testing.T) {
			servers := serve(t, well, well)
			var gone atomic.Bool
			b := newBalancer(t, rotagrpc.Config{Logger: slog.New(slog.DiscardHandler)})
			c := following(t, b, func(ctx context.Context, publish func(urlList) error) error {
				if gone.Load() {
					return away(ctx)
				}
				return publish(urlsOf(servers...))
			}, grpc.WithIdleTimeout(100*time.Millisecond))
			require.NoError(t, c.call(time.Minute))
			require.NoError(t, c.group.Drain(servers[0].address))
			eventually(t, func() bool { return c.conn.GetState() == connectivity.Idle })
			gone.Store(true)
			assert.Zero(t, c.hitsOn(t, servers[0]))
			eventually(t, func() bool { return c.call(time.Minute) == nil && !c.group.ListStats().StaleSince.IsZero() })
		})
	}
}

func TestRemovalEndsADrainAndClosingEmptiesTheGroup(t *testing.T) {
	t.Parallel()
	servers := serve(t, well, well)
	d := newDirectory(urlsOf(servers...))
	c := following(t, newBalancer(t, rotagrpc.Config{}), d.feed)
	require.NoError(t, c.call(time.Minute))
	require.NoError(t, c.group.Drain(servers[0].address))
	for _, list := range []urlList{urlsOf(servers[1]), urlsOf(servers...)} {
		d.set(list)
		eventually(t, d.published)
	}
	assert.NotZero(t, c.hitsOn(t, servers[0]))
	require.NoError(t, c.conn.Close())
	assert.Empty(t, c.group.Stats())
}

func TestLostConnectionsReadTheListAgainButNotOften(t *testing.T) {
	t.Parallel()
	servers := serve(t, well, well)
	var readings atomic.Int64
	began := time.Now()
	c := following(t, newBalancer(t, rotagrpc.Config{}), discovery.Poll(func(context.Context) (urlList, error) {
		return urlsOf(servers[min(readings.Add(1)-1, 1)]), nil
	}, time.Hour))
	require.NoError(t, c.call(time.Minute))
	servers[0].Stop()
	eventually(t, func() bool { return c.call(time.Minute) == nil })
	servers[1].Stop()
	for range 20 {
		c.conn.ResetConnectBackoff() // each failure to connect asks for a reading
		time.Sleep(5 * time.Millisecond)
	}
	assert.LessOrEqual(t, readings.Load(), 2+int64(time.Since(began)/time.Second))
}

func TestFeedThatEndsWithoutAListFailsCalls(t *testing.T) {
	t.Parallel()
	c := following(t, newBalancer(t, rotagrpc.Config{}), func(context.Context, func(urlList) error) error { return nil })
	assert.ErrorContains(t, c.call(10*time.Second), "the feed ended without a list")
}

func TestServerWithNoAddressIsSkipped(t *testing.T) {
	t.Parallel()
	s := serve(t, well)[0]
	own := manual.NewBuilderWithScheme("test")
	own.InitialState(resolver.State{Endpoints: []resolver.Endpoint{{}, {Addresses: []resolver.Address{{Addr: s.address}}}}})
	require.NoError(t, dial(t, "test:///service", append(rotagrpc.DialOptions(rotagrpc.Config{}), grpc.WithResolvers(own))...).call(10*time.Second))

	c := following(t, newBalancer(t, rotagrpc.Config{}), newDirectory(append(urlsOf(s), urlList{{}, {Value: new(url.URL)}}...)).feed)
	require.NoError(t, c.call(10*time.Second))
	assert.Len(t, c.group.Stats(), 1)
}

// Loopback addresses never use a proxy, so the servers get names that only the proxy knows.
func TestServersBehindAnHTTPSProxyKeepTheirWeights(t *testing.T) {
	if os.Getenv("ROTA_TEST_PROXY") == "" { // net/http reads the variable once in a process
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "ROTA_TEST_PROXY=1", "NO_PROXY=", "no_proxy=")
		output, err := again.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		out, err := net.Dial("tcp", strings.Replace(r.Host, "server.test", "127.0.0.1", 1))
		if !assert.NoError(t, err) {
			return
		}
		defer out.Close()
		in, _, _ := http.NewResponseController(w).Hijack()
		defer in.Close()
		_, _ = io.WriteString(in, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(in, out) }()
		_, _ = io.Copy(out, in)
	}))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", proxy.URL)

	servers := serve(t, well, well, well)
	list := urlsOf(servers...)
	for i := range list {
		list[i].Value.Host, list[i].Weight = strings.Replace(list[i].Value.Host, "127.0.0.1", "server.test", 1), []int{1, 2, 7}[i]
	}
	c := following(t, newBalancer(t, rotagrpc.Config{}), newDirectory(list).feed)
	require.NoError(t, c.call(time.Minute))
	require.Len(t, c.group.Stats(), 3)
	assert.Contains(t, c.group.Stats()[0].ID, "server.test:")
	eventually(t, func() bool { return c.hitsOn(t, servers[2]) == 70 })

	// With another resolver grpc-go drops the weights, but the servers are still told apart.
	b := newBalancer(t, rotagrpc.Config{})
	c = dial(t, "test:///service", append(b.DialOptions(), listing(upstream.Member[string]{Value: list[0].Value.Host}, upstream.Member[string]{Value: list[1].Value.Host}))...)
	eventually(t, func() bool { return c.hitsOn(t, servers[0]) == 50 })
	assert.ElementsMatch(t, []string{list[0].Value.Host, list[1].Value.Host}, []string{b.Group().Stats()[0].ID, b.Group().Stats()[1].ID})
}

func TestServerThatIsNotReadyIsLeftAloneAndKeepsItsDrain(t *testing.T) {
	t.Parallel()
	pod, other := newBackend(t, 0), serve(t, well)[0]
	list := append(urlsOf(other), pod.member)
	list[1].NotReady = true
	d := newDirectory(slices.Clone(list))
	c := following(t, newBalancer(t, rotagrpc.Config{}), d.feed)
	assert.Equal(t, 100, c.hitsOn(t, other))
	assert.Zero(t, pod.opened.Load())

	require.NoError(t, c.group.Drain(pod.member.ID))
	list[1].NotReady = false
	d.set(list)
	eventually(t, d.published)
	assert.Equal(t, 100, c.hitsOn(t, other))

	list[1].Instance = "another"
	d.set(list)
	eventually(t, func() bool { return c.hitsOn(t, other) < 100 })
}
