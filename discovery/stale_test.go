package discovery_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

func TestTheGroupKnowsWhileItsListIsStale(t *testing.T) {
	t.Parallel()
	for _, asFeed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var failing atomic.Bool
			source := func(context.Context) ([]upstream.Member[int], error) {
				if failing.Load() {
					return nil, errors.New("no such host")
				}
				return []upstream.Member[int]{{ID: "a"}}, nil
			}
			group, err := upstream.New(nil, upstream.Config[int]{})
			require.NoError(t, err)
			defer group.Close()
			group.SetListError(errors.New("from an earlier watcher"))

			cfg := discovery.Config{Interval: time.Second, Logger: slog.New(slog.DiscardHandler)}
			var w *discovery.Watcher
			if asFeed {
				w, err = discovery.Follow(t.Context(), group, discovery.Poll(source, time.Second), cfg)
			} else {
				w, err = discovery.Watch(t.Context(), group, source, cfg)
			}
			require.NoError(t, err)
			began := time.Now()
			synctest.Wait()
			assert.Equal(t, upstream.ListStats{UpdatedAt: began}, group.ListStats())

			failing.Store(true)
			time.Sleep(time.Minute)
			assert.Equal(t, upstream.ListStats{UpdatedAt: began, StaleSince: began.Add(time.Second), Error: "no such host"}, group.ListStats())

			failing.Store(false)
			time.Sleep(5 * time.Second)
			assert.Zero(t, group.ListStats().StaleSince)
			assert.WithinDuration(t, time.Now(), group.ListStats().UpdatedAt, time.Second)

			failing.Store(true)
			time.Sleep(time.Minute)
			require.NoError(t, w.Close())
			assert.Zero(t, group.ListStats().StaleSince, "once the watcher is closed")
		})
	}
}

// A gRPC resolver starts its feed again after a failure, also before the first list.
func TestASplitThatEndsLeavesNoTroubleBehind(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		stable, canary := scripted(), scripted(errors.New("canary away"))
		feed := newSplit(t, stable, canary, 1, 0).Feed()
		w, err := startFollow(t, func(ctx context.Context, publish func(urls) error) error {
			time.AfterFunc(time.Millisecond, func() { stable <- errors.New("stable away") })
			assert.ErrorContains(t, feed(ctx, publish), "stable away")
			stable <- podsOf("s", 1)
			canary <- podsOf("c", 1)
			return feed(ctx, publish)
		}, "")
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, "c0 s0", w.ids())
		assert.Empty(t, w.group.ListStats().Error)
	})
}
