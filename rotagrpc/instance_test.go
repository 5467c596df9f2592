package rotagrpc_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

func TestCallsFollowANamedServerToItsNewAddress(t *testing.T) {
	t.Parallel()
	servers := serve(t, well, well)
	at := func(i int) urlList {
		list := urlsOf(servers[i])
		list[0].ID, list[0].Instance = "default/db-0", servers[i].address
		return list
	}
	d := newDirectory(at(0))
	c := following(t, newBalancer(t, rotagrpc.Config{}), d.feed)
	assert.NotZero(t, c.hitsOn(t, servers[0]))
	d.set(at(1))
	eventually(t, d.published)
	assert.Zero(t, c.hitsOn(t, servers[0]))
	assert.Equal(t, "default/db-0", c.group.Stats()[0].ID)
}

func TestRestartedServerIsConnectedToAtOnce(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]struct{ before, after upstream.Member[struct{}] }{
		"a new instance": {after: upstream.Member[struct{}]{Instance: "2"}},
		"ready again":    {before: upstream.Member[struct{}]{NotReady: true}},
	} {
		t.Run(name, func(t *testing.T) {
			servers := serve(t, well, well)
			list := urlsOf(servers...)
			d, b := newDirectory(list), newBalancer(t, rotagrpc.Config{})
			var up atomic.Bool
			c := following(t, b, d.feed, grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}}),
				grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
					if address == servers[0].address && !up.Load() {
						return nil, errors.New("refused")
					}
					return new(net.Dialer).DialContext(ctx, "tcp", address)
				}))
			require.NoError(t, c.call(time.Minute))
			eventually(t, func() bool { return statsOf(b, servers[0].address).State == upstream.Down })

			up.Store(true)
			for _, m := range []upstream.Member[struct{}]{step.before, step.after} {
				list = slices.Clone(list)
				list[0].Instance, list[0].NotReady = m.Instance, m.NotReady
				d.set(list)
				eventually(t, d.published)
			}
			eventually(t, func() bool { return statsOf(b, servers[0].address).State == upstream.Healthy })
			assert.NotZero(t, c.hitsOn(t, servers[0]))
		})
	}
}

// Two feeds of a split can each have a pod at one address, while one of them is behind.
func TestNamedServersAtOneAddressHangNoCall(t *testing.T) {
	t.Parallel()
	for _, draining := range []int{0, 1, -1} {
		servers := serve(t, well, well)
		list := urlsOf(servers[0], servers[0], servers[1])
		for i, name := range []string{"default/a", "default/b", "default/c"} {
			list[i].ID, list[i].Instance, list[i].Draining = name, name, i == draining
		}
		c := following(t, newBalancer(t, rotagrpc.Config{}), newDirectory(list).feed)
		eventually(t, func() bool {
			return c.call(time.Second) == nil && servers[0].hits.Load() > 0 && servers[1].hits.Load() > 0
		})
		for range 10 {
			require.NoError(t, c.call(5*time.Second), "draining: %d", draining)
		}
	}
}
