package upstream_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func TestReconfigureKeepsHealthDrainsLeasesAndWaiters(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		r := open(t, members("ABC"), config{})
		r.eject("A", upstream.Failure)
		require.NoError(t, r.Drain("B"))
		held := r.acquire(rota.NoKey)
		cfg.MaxInFlight = 1
		require.NoError(t, r.Reconfigure(cfg))
		time.AfterFunc(time.Second, func() {
			cfg.MaxInFlight = 2
			assert.NoError(t, r.Reconfigure(cfg))
		})
		began := time.Now()
		l, err := r.Acquire(t.Context(), rota.NoKey)
		require.NoError(t, err)
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, "CC", held.Value()+l.Value())
		assert.Equal(t, []upstream.State{upstream.Ejected, upstream.Draining}, []upstream.State{r.stat("A").State, r.stat("B").State})

		require.NoError(t, r.Reconfigure(config{Ejection: upstream.Ejection{Disabled: true}}))
		assert.Equal(t, upstream.Healthy, r.stat("A").State)
	})
}

func TestRefusedSettingsChangeNothing(t *testing.T) {
	t.Parallel()
	r := open(t, []member{{ID: "A", Value: "A", Weight: 3}, {ID: "B", Value: "B"}}, config{MaxInFlight: 5})
	assert.ErrorContains(t, r.Reconfigure(config{MaxInFlight: 1, Policy: upstream.Atomic}), "needs equal weights")
	assert.ErrorContains(t, r.Reconfigure(config{MaxInFlight: 1, RetryFor: -1}), "RetryFor")
	assert.Equal(t, 5, r.stat("A").Limit)
	assert.Equal(t, map[string]int{"A": 6, "B": 2}, r.shares(8))
	require.NoError(t, r.Close())
	assert.ErrorIs(t, r.Reconfigure(config{}), upstream.ErrClosed)
}

func TestReconfigureKeepsTheRotationOrChangesThePolicy(t *testing.T) {
	t.Parallel()
	r, counts := open(t, members("ABCD"), config{}), map[string]int{}
	for range 40 {
		require.NoError(t, r.Reconfigure(config{MaxAttempts: 2}))
		counts[r.acquire(rota.IntKey(1)).Value()]++
	}
	assert.Equal(t, map[string]int{"A": 10, "B": 10, "C": 10, "D": 10}, counts)

	require.NoError(t, r.Reconfigure(config{Policy: upstream.Rendezvous, LoadBound: 1.5}))
	clear(counts)
	for range 8 { // the bound counts the 40 leases from before it
		counts[r.acquire(rota.IntKey(1)).Value()]++
	}
	assert.Len(t, counts, 1)
}

func TestReconfigureTurnsChecksAndEventsOnAndOff(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var events eventLog
		r := open(t, members("AB"), config{})
		cfg := config{OnEvent: events.add, Check: upstream.Check[string]{Interval: time.Hour, Fall: 2, Probe: func(_ context.Context, id string) error {
			return map[string]error{"A": io.EOF}[id]
		}}}
		require.NoError(t, r.Reconfigure(cfg))
		assert.Empty(t, events.take())
		cfg.Check.Interval, cfg.Check.Required = time.Second, false
		require.NoError(t, r.Reconfigure(cfg))
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"A healthy>down"}, events.take())

		cfg.Check.Required = true
		require.NoError(t, r.Reconfigure(cfg))
		assert.Empty(t, events.take(), "results still hold")
		require.NoError(t, r.Reconfigure(config{OnEvent: events.add}))
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"A down>healthy"}, events.take())
	})
}

func TestHangOnARemovedMemberIsFoundOnceEjectionIsOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Ejection: upstream.Ejection{Disabled: true}})
		hung := g.on("A")
		require.NoError(t, g.Update(members("B")))
		require.NoError(t, g.Reconfigure(config{}))
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		go func() {
			for ; ctx.Err() == nil; time.Sleep(10 * ms) {
				g.acquire(rota.NoKey).Done(upstream.Success)
			}
		}()
		_, err := hung.Rescue(ctx)
		require.NoError(t, err)
		time.Sleep(6 * time.Second)
	})
}

func TestShorterSilenceAppliesAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{Ejection: upstream.Ejection{Silence: time.Hour}})
		g.traffic(100, 10*ms, quick, nil)
		require.NoError(t, g.Reconfigure(config{}))
		g.traffic(100, 10*ms, quick, map[string]behaviour{"A": {5 * time.Second, upstream.Success}})
		assert.EqualValues(t, 1, g.stat("A").Ejections)
	})
}
