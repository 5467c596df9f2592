package rotagrpc_test

import (
	"context"
	"errors"
	"log/slog"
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
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/internal/base/trouble"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

// A script is a feed that does what a test tells it.
type script chan func(ctx context.Context, publish func(urlList) error) error

func (s script) feed(ctx context.Context, publish func(urlList) error) error {
	for {
		select {
		case step := <-s:
			if err := step(ctx, publish); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// wait returns once the feed is running and has finished its last step.
func (s script) wait() { s <- func(context.Context, func(urlList) error) error { return nil } }

func (s script) fail(err error) { s <- func(context.Context, func(urlList) error) error { return err } }

func (s script) publish(list urlList) {
	s <- func(_ context.Context, publish func(urlList) error) error { return publish(list) }
	s.wait()
}

func (s script) report(err error) {
	s <- func(ctx context.Context, _ func(urlList) error) error { trouble.Report(ctx, err); return nil }
	s.wait()
}

// scripted returns a client whose group has the list.
func scripted(t *testing.T, cfg rotagrpc.Config, list urlList) (client, script) {
	s := make(script)
	c := following(t, newBalancer(t, cfg), s.feed)
	c.conn.Connect()
	s.publish(list)
	require.NoError(t, c.call(time.Minute))
	return c, s
}

// The Kubernetes feed does this when its API server fails and is busy by turns.
func TestOnlyAListEndsTheStalenessOfAFeedThatFailed(t *testing.T) {
	t.Parallel()
	list := urlsOf(serve(t, well)...)
	c, s := scripted(t, rotagrpc.Config{Logger: slog.New(slog.DiscardHandler)}, list)
	s.fail(errors.New("broken"))
	eventually(t, func() bool { return c.group.ListStats().Error == "broken" })
	since := c.group.ListStats().StaleSince

	s.report(errors.New("busy"))
	s.report(nil)
	assert.Equal(t, "broken", c.group.ListStats().Error)
	assert.Equal(t, since, c.group.ListStats().StaleSince)

	s.publish(list)
	assert.Zero(t, c.group.ListStats().StaleSince)
}

func TestTroubleEndsWithTheFeedThatHadIt(t *testing.T) {
	t.Parallel()
	list, stable, canary := urlsOf(serve(t, well)...), make(script), make(script)
	split, err := discovery.NewSplit(map[string]discovery.Feed[*url.URL]{"stable": stable.feed, "canary": canary.feed}, map[string]int{"stable": 1, "canary": 0})
	require.NoError(t, err)
	c := following(t, newBalancer(t, rotagrpc.Config{}), split.Feed())
	c.conn.Connect()
	canary.report(errors.New("busy"))
	stable.fail(errors.New("broken")) // before the first list, so the whole split starts again

	stable.publish(list)
	canary.publish(list)
	require.NoError(t, c.call(time.Minute))
	assert.Empty(t, c.group.ListStats().Error)
}

func TestTheEndOfTroubleLeavesTheListsAge(t *testing.T) {
	t.Parallel()
	list := urlsOf(serve(t, well, well)...)
	list[1].Weight = 2
	for _, policy := range []upstream.Policy{upstream.Weighted, upstream.Atomic} { // the second refuses the weights
		cfg := rotagrpc.Config{Logger: slog.New(slog.DiscardHandler)}
		cfg.Group.Policy = policy
		c, s := scripted(t, cfg, list)
		before := c.group.ListStats()
		s.report(errors.New("busy"))
		s.report(nil)
		assert.Equal(t, before, c.group.ListStats(), policy)

		s.publish(list)
		assert.NotEqual(t, before, c.group.ListStats(), policy)
	}
}

// wokenWithoutAList returns a client that has woken to a silent feed, and its group's figures from before.
func wokenWithoutAList(t *testing.T, cfg rotagrpc.Config) (client, upstream.ListStats) {
	list := urlsOf(serve(t, well)...)
	var silent atomic.Bool
	c := following(t, newBalancer(t, cfg), func(ctx context.Context, publish func(urlList) error) error {
		if silent.Load() {
			return taking(time.Hour)(ctx)
		}
		return publish(list)
	}, grpc.WithIdleTimeout(100*time.Millisecond))
	require.NoError(t, c.call(time.Minute))
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Idle })
	before := c.group.ListStats()
	silent.Store(true)
	require.NoError(t, c.call(time.Minute))
	return c, before
}

func TestWakingWithTheLastListLeavesItsAge(t *testing.T) {
	t.Parallel()
	c, before := wokenWithoutAList(t, rotagrpc.Config{Logger: slog.New(slog.DiscardHandler)})
	assert.Equal(t, before.UpdatedAt, c.group.ListStats().UpdatedAt)
}

// A logBook may be read while it is written.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func TestWakingWithTheLastListIsLogged(t *testing.T) {
	t.Parallel()
	var log logBook
	wokenWithoutAList(t, rotagrpc.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	assert.Equal(t, 1, log.count("no list since the client woke"))
}

func TestEachOutageOfAFeedIsLoggedOnce(t *testing.T) {
	t.Parallel()
	list := urlsOf(serve(t, well, well)...)
	list[1].Weight = 2
	for policy, refusals := range map[upstream.Policy]int{upstream.Weighted: 0, upstream.Atomic: 1} {
		var log logBook
		cfg := rotagrpc.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}
		cfg.Group.Policy = policy
		_, s := scripted(t, cfg, list)
		for range 2 {
			s.report(errors.New("busy"))
			for range 3 { // as from the other feeds of a split
				s.publish(list)
			}
			s.report(nil)
		}
		assert.Equal(t, 2, log.count("busy"), policy)
		assert.Equal(t, refusals, log.count("the same weight"), policy)
	}
}

func TestAListIsStaleIfItsFeedFailsFromTheStart(t *testing.T) {
	t.Parallel()
	list := urlsOf(serve(t, well)...)
	var mended atomic.Bool
	c := following(t, newBalancer(t, rotagrpc.Config{}), func(_ context.Context, publish func(urlList) error) error {
		if !mended.Load() {
			return errors.New("no such host")
		}
		return publish(list)
	})
	require.ErrorContains(t, c.call(time.Minute), "no such host")
	assert.Contains(t, c.group.ListStats().Error, "no such host")

	mended.Store(true)
	eventually(t, func() bool { return c.call(time.Minute) == nil })
	assert.Zero(t, c.group.ListStats().StaleSince)
}

func TestSharesThatChangeWhileAClientIsIdleHoldWithoutDiscovery(t *testing.T) {
	t.Parallel()
	servers := serve(t, well, well)
	var gone atomic.Bool
	feedOf := func(s *server) discovery.Feed[*url.URL] {
		return func(_ context.Context, publish func(urlList) error) error {
			if gone.Load() {
				return errors.New("away")
			}
			return publish(urlList{{ID: s.address, Value: &url.URL{Host: s.address}}})
		}
	}
	split, err := discovery.NewSplit(map[string]discovery.Feed[*url.URL]{"a": feedOf(servers[0]), "b": feedOf(servers[1])}, map[string]int{"a": 1, "b": 1})
	require.NoError(t, err)
	c := following(t, newBalancer(t, rotagrpc.Config{Logger: slog.New(slog.DiscardHandler)}), split.Feed(), grpc.WithIdleTimeout(100*time.Millisecond))
	require.NoError(t, c.call(time.Minute))
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Idle })

	gone.Store(true)
	require.NoError(t, split.SetShares(map[string]int{"a": 0, "b": 1}))
	assert.Zero(t, c.hitsOn(t, servers[0]))
}

func TestWakingWithASplitsOldListsLeavesTheirAge(t *testing.T) {
	t.Parallel()
	list := urlsOf(serve(t, well)...)
	var gone atomic.Bool
	split, err := discovery.NewSplit(map[string]discovery.Feed[*url.URL]{"a": func(_ context.Context, publish func(urlList) error) error {
		if gone.Load() {
			return errors.New("away")
		}
		return publish(list)
	}}, map[string]int{"a": 1})
	require.NoError(t, err)
	c := following(t, newBalancer(t, rotagrpc.Config{Logger: slog.New(slog.DiscardHandler)}), split.Feed(), grpc.WithIdleTimeout(100*time.Millisecond))
	require.NoError(t, c.call(time.Minute))
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Idle })
	before := c.group.ListStats()

	gone.Store(true)
	require.NoError(t, c.call(time.Minute))
	assert.Equal(t, before.UpdatedAt, c.group.ListStats().UpdatedAt)
}

func TestAnInterceptorsErrorIsNotTheLists(t *testing.T) {
	t.Parallel()
	refuse := func(context.Context, string, any, any, *grpc.ClientConn, grpc.UnaryInvoker, ...grpc.CallOption) error {
		return status.Error(codes.Unavailable, "no token")
	}
	c := following(t, newBalancer(t, rotagrpc.Config{}), newDirectory(urlsOf(serve(t, well)...)).feed, grpc.WithChainUnaryInterceptor(refuse))
	require.ErrorContains(t, c.call(time.Minute), "no token")
	assert.Zero(t, c.group.ListStats())
}
