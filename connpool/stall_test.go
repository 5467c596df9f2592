package connpool_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/connpool"
	"github.com/rota/rota/upstream"
)

// A named pool's connections are the names of their servers. The second server is a backup.
type named struct {
	*connpool.Pool[string, string]
	t *testing.T
}

func openNamed(t *testing.T, cfg connpool.Config[string, string], names ...string) named {
	cfg.Dial = func(_ context.Context, name string) (string, error) { return name, nil }
	if cfg.Close == nil {
		cfg.Close = func(string) error { return nil }
	}
	var list []upstream.Member[string]
	for i, name := range names {
		list = append(list, upstream.Member[string]{ID: name, Value: name, Priority: i})
	}
	p, err := connpool.New(list, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return named{p, t}
}

// use borrows and returns a connection, and lets it become idle.
func (p named) use(o upstream.Outcome) string {
	c, err := p.Get(p.t.Context(), rota.NoKey)
	require.NoError(p.t, err)
	c.Done(o)
	time.Sleep(time.Millisecond)
	return c.Value()
}

func TestStalledServerLendsNothingUntilAPingPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stalled atomic.Bool
		p := openNamed(t, connpool.Config[string, string]{Ping: func(ctx context.Context, name string) error {
			if name == "main" && stalled.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		}}, "main", "backup")
		assert.Equal(t, "main", p.use(upstream.Success))
		stalled.Store(true)
		for range 3 {
			assert.Equal(t, "backup", p.use(upstream.Success))
		}
		stalled.Store(false)
		assert.Equal(t, "main", p.use(upstream.Success))
	})
}

func TestOnlyServerGetsANewConnectionAfterAnIdleOneStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pings := 0
		p := openNamed(t, connpool.Config[string, string]{Ping: func(ctx context.Context, _ string) error {
			if pings++; pings == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}}, "main")
		p.use(upstream.Success)
		p.use(upstream.Success)
		assert.Equal(t, 2, pings)
	})
}

func TestCloseThatBlocksStopsOnlyItsOwnServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := connpool.Config[string, string]{Close: func(name string) error {
			if name == "main" {
				<-t.Context().Done()
			}
			return nil
		}}
		cfg.Group.MaxInFlight = 1
		p := openNamed(t, cfg, "main", "backup")
		p.use(upstream.Canceled)
		began := time.Now()
		assert.Equal(t, "backup", p.use(upstream.Success))
		assert.Less(t, time.Since(began), 4*time.Second)
	})
}

func TestPanicInPingLeaksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := openNamed(t, connpool.Config[string, string]{Ping: func(context.Context, string) error { panic("bug") }}, "main")
		p.use(upstream.Busy) // keeps the connection, so that it is pinged
		assert.Panics(t, func() { p.use(upstream.Success) })
		assert.Zero(t, p.Group().Stats()[0].InFlight)
	})
}

func TestPingCutShortByItsCallerMakesNewConnectionsSuspect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := openNamed(t, connpool.Config[string, string]{Ping: func(ctx context.Context, _ string) error {
			<-ctx.Done()
			return ctx.Err()
		}}, "main")
		p.use(upstream.Success)
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := p.Get(ctx, rota.NoKey)
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
	})
}
