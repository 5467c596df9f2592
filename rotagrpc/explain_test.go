package rotagrpc_test

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

func TestAServersLastErrorIsItsCallsOrItsConnections(t *testing.T) {
	t.Parallel()
	c := balanced(t, rotagrpc.Config{}, serve(t, failing(codes.NotFound)))
	require.Error(t, c.call(time.Minute))
	assert.Empty(t, c.group.Stats()[0].LastError, "that is no fault of the server's")

	servers := serve(t, failing(codes.Internal))
	c = balanced(t, rotagrpc.Config{}, servers)
	require.Error(t, c.call(time.Minute))
	assert.Contains(t, c.group.Stats()[0].LastError, "on purpose")
	servers[0].Stop()
	eventually(t, func() bool { return strings.Contains(c.group.Stats()[0].LastError, "refused") })
}

func TestTheGroupHasNamesAndKnowsWhileItsListIsStale(t *testing.T) {
	t.Parallel()
	list := urlsOf(serve(t, well)...)
	list[0].Name = "api-0"
	var broken atomic.Bool
	feed := discovery.Poll(func(context.Context) ([]upstream.Member[*url.URL], error) {
		if broken.Load() {
			return nil, errors.New("no such host")
		}
		return list, nil
	}, 10*time.Millisecond)
	c := following(t, newBalancer(t, rotagrpc.Config{}), feed, grpc.WithIdleTimeout(300*time.Millisecond))
	assert.Zero(t, c.group.ListStats(), "before the first call")
	require.NoError(t, c.call(time.Minute))
	assert.Equal(t, "api-0", c.group.Stats()[0].Name)

	for _, want := range []string{"no such host", "", "no such host"} {
		broken.Store(want != "")
		eventually(t, func() bool { return c.call(time.Minute) == nil && c.group.ListStats().Error == want })
	}

	// The alerts are quiet for a group that looks like this.
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Idle && c.group.ListStats().StaleSince.IsZero() })
	assert.Equal(t, upstream.Healthy, c.group.Stats()[0].State)
}

func TestAConnectionsChangeLeavesTheListsAge(t *testing.T) {
	t.Parallel()
	servers := serve(t, well, well)
	c := balanced(t, rotagrpc.Config{}, servers)
	require.NoError(t, c.call(time.Minute))
	before := c.group.ListStats()
	require.NotZero(t, before.UpdatedAt)

	servers[0].Stop()
	eventually(t, func() bool {
		return slices.ContainsFunc(c.group.Stats(), func(s upstream.Stats) bool { return s.State == upstream.Down })
	})
	assert.Equal(t, before, c.group.ListStats())
}

func TestAListIsStaleForAsLongAsOneFeedOfASplitFails(t *testing.T) {
	t.Parallel()
	servers := serve(t, well, well)
	var broken atomic.Bool
	feedOf := func(s *server) discovery.Feed[*url.URL] {
		return discovery.Poll(func(context.Context) (urlList, error) {
			if s == servers[1] && broken.Load() {
				return nil, errors.New("no such host")
			}
			return urlList{{ID: s.address, Value: &url.URL{Host: s.address}}}, nil
		}, 10*time.Millisecond)
	}
	split, err := discovery.NewSplit(map[string]discovery.Feed[*url.URL]{"a": feedOf(servers[0]), "b": feedOf(servers[1])}, map[string]int{"a": 1, "b": 1})
	require.NoError(t, err)
	c := following(t, newBalancer(t, rotagrpc.Config{Logger: slog.New(slog.DiscardHandler)}), split.Feed())
	require.NoError(t, c.call(time.Minute))

	broken.Store(true)
	eventually(t, func() bool { return strings.Contains(c.group.ListStats().Error, "no such host") })
	first := c.group.ListStats()
	require.NoError(t, split.SetShares(map[string]int{"a": 3, "b": 1}))
	eventually(t, func() bool { return c.group.ListStats().UpdatedAt.After(first.UpdatedAt) })
	assert.Equal(t, first.StaleSince, c.group.ListStats().StaleSince, "after another list")
	require.NoError(t, c.call(time.Minute))

	broken.Store(false)
	eventually(t, func() bool { return c.group.ListStats().StaleSince.IsZero() })
}
