package connpool_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/connpool"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

// simulated returns a pool with one member, whose dials take a millisecond and end with dialErr.
func simulated(t *testing.T, group upstream.Config[string], dialErr error) *connpool.Pool[string, int] {
	p, err := connpool.New([]upstream.Member[string]{{ID: "a"}}, connpool.Config[string, int]{
		Group: group,
		Dial:  func(context.Context, string) (int, error) { time.Sleep(time.Millisecond); return 0, dialErr },
		Close: func(int) error { return nil },
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return p
}

func TestReconfigureKeepsTheDefaultSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := simulated(t, upstream.Config[string]{MaxInFlight: 2}, nil)
		require.NoError(t, p.Group().Reconfigure(upstream.Config[string]{}))
		c, err := p.Get(t.Context(), rota.NoKey)
		require.NoError(t, err)
		assert.Equal(t, 16, c.Node().MaxInFlight())
		c.Done(upstream.Success)
	})
}

func TestOverloadedPoolStillServes(t *testing.T) {
	for _, late := range []upstream.Outcome{upstream.Canceled, upstream.Failure} {
		synctest.Test(t, func(t *testing.T) {
			p := simulated(t, upstream.Config[string]{MaxInFlight: 5}, nil)
			var served atomic.Int64
			var callers sync.WaitGroup
			for range 2000 { // for 10 s, at twice the capacity
				callers.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
					defer cancel()
					switch c, err := p.Get(ctx, rota.NoKey); {
					case err != nil:
					case pause.For(ctx, 50*time.Millisecond):
						served.Add(1)
						c.Done(upstream.Success)
					default:
						c.Done(late)
					}
				})
				time.Sleep(5 * time.Millisecond)
			}
			callers.Wait()
			time.Sleep(time.Second)
			assert.Greater(t, served.Load(), int64(850))
		})
	}
}

func TestDeadlineUnderRetryForKeepsTheDialsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := simulated(t, upstream.Config[string]{RetryFor: time.Minute}, io.ErrClosedPipe)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond) // within the first pause
		defer cancel()
		_, err := p.Get(ctx, rota.NoKey)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, io.ErrClosedPipe)
	})
}
