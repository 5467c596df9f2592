package snowflake_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/snowflake"
)

// small has 4 IDs per millisecond, and an epoch before a synctest bubble's start.
var small = snowflake.Layout{
	Epoch: time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC), Tick: time.Millisecond,
	TimeBits: 41, DatacenterBits: 2, WorkerBits: 3, SequenceBits: 2,
}

// A skewedClock runs with the real or bubble clock, and can be stepped.
type skewedClock struct {
	skew  atomic.Int64
	reads atomic.Int64
}

func (c *skewedClock) step(d time.Duration) { c.skew.Add(int64(d)) }

func (c *skewedClock) now() time.Time {
	c.reads.Add(1)
	return time.Now().Add(time.Duration(c.skew.Load()))
}

func start(t testing.TB, cfg snowflake.Config) *snowflake.Generator {
	t.Helper()
	g, err := snowflake.New(cfg)
	require.NoError(t, err)
	return g
}

func next(t testing.TB, g *snowflake.Generator) snowflake.ID {
	t.Helper()
	id, err := g.Next()
	require.NoError(t, err)
	return id
}

func fill(t testing.TB, g *snowflake.Generator, n int) []snowflake.ID {
	t.Helper()
	ids := make([]snowflake.ID, n)
	require.NoError(t, g.Fill(ids))
	return ids
}

func distinct(ids []snowflake.ID) int {
	return len(slices.Compact(slices.Sorted(slices.Values(ids))))
}

func TestConcurrentIDsAreDistinctIncreasingAndCounted(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]snowflake.Config{
		"default":   {Datacenter: 31, Worker: 31},
		"from zero": {RandomStart: 1},
		"sonyflake": {Layout: snowflake.Sonyflake(), Worker: 456, Borrow: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, cfg)
			var wg sync.WaitGroup
			got := make([][]snowflake.ID, 8)
			for i := range got {
				wg.Go(func() {
					batch := make([]snowflake.ID, 1+i*3)
					for range 150 {
						id, err := g.Next()
						assert.NoError(t, err)
						assert.NoError(t, g.Fill(batch))
						got[i] = append(append(got[i], id), batch...)
					}
				})
			}
			wg.Wait()
			for _, ids := range got {
				assert.True(t, slices.IsSorted(ids))
				parts := cfg.Layout.Decode(ids[len(ids)-1])
				assert.Equal(t, []int{cfg.Datacenter, cfg.Worker}, []int{parts.Datacenter, parts.Worker})
			}
			ids := slices.Concat(got...)
			assert.Equal(t, len(ids), distinct(ids))
			assert.Positive(t, slices.Min(ids))
			assert.EqualValues(t, len(ids), g.Stats().Issued)
		})
	}
}

func TestSpentTickSleepsUntilTheNext(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var clock skewedClock
		g, began := start(t, snowflake.Config{Layout: small, Now: clock.now}), time.Now()
		for i, id := range fill(t, g, 12) {
			want := snowflake.Parts{Time: began.Add(time.Duration(1+i/4) * time.Millisecond).UTC(), Sequence: i % 4}
			assert.Equal(t, want, small.Decode(id))
		}
		assert.Equal(t, 3*time.Millisecond, time.Since(began))
		assert.Less(t, clock.reads.Load(), int64(30), "it must not spin")
		assert.EqualValues(t, 3, g.Stats().Waits)
	})
}

func TestBorrowRunsAheadOnlySoFar(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := start(t, snowflake.Config{Layout: small, Borrow: 10 * time.Millisecond})
		time.Sleep(time.Second)
		began := time.Now()
		fill(t, g, 11*4)
		assert.Zero(t, time.Since(began))

		id := next(t, g)
		assert.Equal(t, time.Millisecond, time.Since(began))
		assert.Equal(t, 10*time.Millisecond, time.Until(small.Decode(id).Time))
		assert.Zero(t, g.Stats().Rollbacks)
	})
}

func TestQuickRestartStartsBeyondItsPredecessor(t *testing.T) {
	t.Parallel()
	for _, borrow := range []time.Duration{0, 1500 * time.Microsecond, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var last snowflake.ID
			for range 5 {
				ids := fill(t, start(t, snowflake.Config{Layout: small, Borrow: borrow}), 101)
				require.Greater(t, ids[0], last, "Borrow %v", borrow)
				last = ids[len(ids)-1]
			}
		})
	}
}

func TestLongRollbackFailsAtOnceAndRecovers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var clock skewedClock
		var reported []time.Duration
		g := start(t, snowflake.Config{Layout: small, Now: clock.now, RandomStart: 1,
			OnRollback: func(by time.Duration) { reported = append(reported, by) }})
		time.Sleep(time.Millisecond)
		began := time.Now()
		assert.Equal(t, 0, small.Decode(next(t, g)).Sequence)
		assert.Equal(t, 1, small.Decode(next(t, g)).Sequence)

		clock.step(-time.Hour)
		_, err := g.Next()
		require.ErrorIs(t, err, snowflake.ErrClockBackwards)
		require.ErrorContains(t, err, "1h0m0s")
		ids := []snowflake.ID{1, 2}
		require.ErrorIs(t, g.Fill(ids), snowflake.ErrClockBackwards)
		assert.Equal(t, []snowflake.ID{0, 0}, ids)

		clock.step(time.Hour)
		assert.Equal(t, 2, small.Decode(next(t, g)).Sequence)
		assert.Zero(t, time.Since(began))
		assert.Equal(t, []time.Duration{time.Hour}, reported)
		assert.EqualValues(t, 1, g.Stats().Rollbacks)
	})
}

func TestRollbackUpToMaxWaitIsWaitedOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var clock skewedClock
		g := start(t, snowflake.Config{Layout: small, Now: clock.now})
		before, began := next(t, g), time.Now()
		clock.step(-100 * time.Millisecond)
		assert.Greater(t, next(t, g), before)
		assert.Equal(t, 100*time.Millisecond, time.Since(began))

		clock.step(-101 * time.Millisecond)
		_, err := g.Next()
		assert.ErrorIs(t, err, snowflake.ErrClockBackwards)
	})
}

func TestClockStuckBehindDoesNotHang(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		now := time.Now()
		g := start(t, snowflake.Config{Layout: small, Now: func() time.Time { return now }})
		for _, now = range []time.Time{now.Add(-50 * time.Millisecond), {}} {
			_, err := g.Next()
			assert.ErrorIs(t, err, snowflake.ErrClockBackwards)
		}
	})
}

func TestStaleReadingIsNotARollback(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var pause atomic.Bool
		g := start(t, snowflake.Config{Layout: small, Now: func() time.Time {
			now := time.Now()
			if pause.Swap(false) {
				time.Sleep(time.Minute)
			}
			return now
		}})
		pause.Store(true)
		paused := make(chan error)
		go func() { _, err := g.Next(); paused <- err }()
		time.Sleep(time.Second)
		next(t, g)
		require.NoError(t, <-paused)
		assert.Zero(t, g.Stats().Rollbacks)
	})
}

func TestLastTickGivesAPositiveIDAndThenAnError(t *testing.T) {
	t.Parallel()
	layout := snowflake.Default()
	now := layout.Epoch.Add((1<<41 - 2) * time.Millisecond)
	cfg := snowflake.Config{Datacenter: 31, Worker: 31, Now: func() time.Time { return now }}
	g := start(t, cfg)
	assert.Equal(t, 2*time.Millisecond, g.Stats().TimeLeft)

	now = now.Add(time.Millisecond)
	assert.EqualValues(t, int64(1<<63-1), fill(t, g, 4096)[4095])
	for _, now = range []time.Time{now, now.Add(time.Millisecond), now.AddDate(5000, 0, 0)} {
		_, err := g.Next()
		require.ErrorIs(t, err, snowflake.ErrTimeExhausted)
	}
	_, err := snowflake.New(cfg)
	require.ErrorIs(t, err, snowflake.ErrTimeExhausted)
	assert.ErrorContains(t, err, "from 2021-01-01T00:00:00Z to 2090-09-07")
	assert.Zero(t, g.Stats().TimeLeft)
}

func TestRandomStartFillsEveryShardAtLowTraffic(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		layout := small
		layout.SequenceBits = 12
		g := start(t, snowflake.Config{Layout: layout})
		var shards [16]int
		for range 3200 {
			time.Sleep(time.Second)
			shards[next(t, g)%16]++
		}
		for _, count := range shards {
			assert.InDelta(t, 200, count, 90)
		}
		assert.EqualValues(t, 3200, g.Stats().Issued)
	})
}

func TestGeneratorsThatShareAWorkerRarelyMakeTheSameID(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		layout := small
		layout.SequenceBits = 12
		a, b := start(t, snowflake.Config{Layout: layout}), start(t, snowflake.Config{Layout: layout})
		fill(t, a, 10_000) // a burst does not end the random starts
		fill(t, b, 10_000)
		var ids []snowflake.ID
		for range 2048 {
			time.Sleep(time.Millisecond)
			ids = append(ids, next(t, a), next(t, b))
		}
		assert.InDelta(t, len(ids), distinct(ids), 15, "one repeat is expected")
	})
}

func TestBurstHasEverySequenceNumber(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		layout := small
		layout.SequenceBits = 8
		g, made := start(t, snowflake.Config{Layout: layout}), 0
		burst := func(n int) time.Duration {
			began := time.Now()
			for range n {
				next(t, g)
			}
			made += n
			return time.Since(began)
		}
		time.Sleep(time.Millisecond)
		assert.Equal(t, 20*time.Millisecond, burst(20*256+128), "only the first tick starts at random")

		time.Sleep(time.Second)
		burst(1)
		time.Sleep(time.Second)
		ids := fill(t, g, 256)
		assert.Equal(t, snowflake.Parts{Time: time.Now().UTC(), Sequence: 255}, layout.Decode(ids[255]))
		assert.Zero(t, layout.Decode(ids[0]).Sequence, "Fill says how many it needs")

		for range 20 {
			time.Sleep(time.Second)
			assert.Zero(t, burst(250), "the last tick in use needed the room")
		}
		assert.EqualValues(t, made+len(ids), g.Stats().Issued)
	})
}

func TestCloseStopsTheGeneratorAndKeepsItsCount(t *testing.T) {
	t.Parallel()
	g := start(t, snowflake.Config{})
	fill(t, g, 3)
	require.NoError(t, g.Close())
	require.NoError(t, g.Close())
	_, err := g.Next()
	require.ErrorIs(t, err, snowflake.ErrClosed)
	assert.EqualValues(t, 3, g.Stats().Issued)
}

func TestNextAndFillDoNotAllocate(t *testing.T) {
	g, ids := start(t, snowflake.Config{}), make([]snowflake.ID, 5000)
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		_, _ = g.Next()
		_ = g.Fill(ids)
	}))
}

func TestOneRollbackIsReportedOnceHoweverManyNotice(t *testing.T) {
	t.Parallel()
	for range 20 {
		var clock skewedClock
		g := start(t, snowflake.Config{Now: clock.now})
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for failures := 0; failures < 10; {
					if _, err := g.Next(); err != nil {
						failures++
					}
				}
			})
		}
		fill(t, g, 100)
		clock.step(-time.Hour)
		wg.Wait()
		require.EqualValues(t, 1, g.Stats().Rollbacks)
	}
}

func TestCloseEndsALongWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		layout := small
		layout.Tick = time.Hour
		g, began := start(t, snowflake.Config{Layout: layout}), time.Now()
		time.AfterFunc(time.Second, func() { assert.NoError(t, g.Close()) })
		_, err := g.Next()
		require.ErrorIs(t, err, snowflake.ErrClosed)
		assert.Less(t, time.Since(began), 2*time.Second)
	})
}
