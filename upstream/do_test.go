package upstream_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func TestFinalHoldsWhenAHedgeFailsLater(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, err := upstream.New([]upstream.Member[string]{{ID: "a"}, {ID: "b"}, {ID: "c"}},
			upstream.Config[string]{Hedge: upstream.Hedge{Ratio: 0.5, Delay: 10 * time.Millisecond}})
		require.NoError(t, err)
		defer g.Close()
		for range 100 { // earns the budget
			lease, _ := g.TryAcquire(rota.NoKey)
			lease.Done(upstream.Success)
		}

		var runs atomic.Int64
		err = g.Do(t.Context(), rota.NoKey, func(context.Context, string) (upstream.Outcome, error) {
			first := runs.Add(1) == 1
			if time.Sleep(20 * time.Millisecond); first {
				return upstream.Failure, upstream.Final(assert.AnError)
			}
			return upstream.Unreachable, assert.AnError
		})
		assert.Equal(t, assert.AnError, err)
		assert.EqualValues(t, 2, runs.Load())
	})
}
