package segment_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errDown = errors.New("the store is down")

// A counter is a source that takes a millisecond.
type counter struct {
	used atomic.Int64
	down atomic.Bool
}

func (c *counter) reserve(_ context.Context, _ string, size int64) (start, end int64, err error) {
	if time.Sleep(time.Millisecond); c.down.Load() {
		return 0, 0, errDown
	}
	end = c.used.Add(size) + 1
	return end - size, end, nil
}

func open(t testing.TB, source segment.Source, cfg segment.Config) *segment.Generator {
	g, err := segment.Open(t.Context(), source, "orders", cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, g.Close()) })
	return g
}

func take(t *testing.T, g *segment.Generator, n int64) (last int64) {
	for range n {
		id, err := g.Next(t.Context())
		if err != nil || id <= last {
			t.Errorf("Next = %d, %v after %d", id, err, last)
			break
		}
		last = id
	}
	return last
}

func fileStore(t *testing.T) snowflake.Store {
	store, err := snowflake.NewFileStore(t.TempDir())
	require.NoError(t, err)
	return store
}

func TestBurstWaitsInsteadOfFailing(t *testing.T) {
	source := segment.FromStore(fileStore(t), 0)
	for _, step := range []int64{1, 100} {
		generators := []*segment.Generator{open(t, source, segment.Config{Step: step}), open(t, source, segment.Config{Step: step})}
		ids := make([]int64, 1000)
		var callers sync.WaitGroup
		for i := range ids {
			callers.Go(func() { ids[i] = take(t, generators[i%2], 1) })
		}
		callers.Wait()
		slices.Sort(ids)
		assert.Len(t, slices.Compact(ids), 1000)
		assert.EqualValues(t, 500, generators[0].Stats().Issued)
	}
}

func TestStepFollowsDemandAndIDsAreDense(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, new(counter).reserve, segment.Config{Step: 100, MaxStep: 500})
		var steps []int64
		var total int64
		for _, rest := range []time.Duration{0, 0, 0, 0, 0, 20, 30, 30, 30} {
			time.Sleep(rest * time.Minute)
			step := g.Stats().Step
			steps, total = append(steps, step), total+step
			require.Equal(t, total, take(t, g, step))
			time.Sleep(time.Second)
		}
		assert.Equal(t, []int64{100, 100, 200, 400, 500, 500, 500, 250, 125}, steps)
		assert.Equal(t, segment.Stats{Issued: uint64(total), Left: 100, Step: 100}, g.Stats())
	})
}

func TestOutageIsRiddenOutOnBothRanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(counter)
		g := open(t, c.reserve, segment.Config{Step: 100})
		take(t, g, 11)
		time.Sleep(time.Second)
		c.down.Store(true)
		take(t, g, 189)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := g.Next(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errDown)
		c.down.Store(false)
		assert.EqualValues(t, 201, take(t, g, 1))
	})
}

func TestCounterThatGoesBackStopsTheGenerator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(counter)
		g := open(t, c.reserve, segment.Config{Step: 100})
		c.used.Store(0)
		take(t, g, 100)
		time.Sleep(time.Minute)
		_, err := g.Next(t.Context())
		assert.ErrorContains(t, err, "has gone back")
		assert.True(t, g.Stats().Stopped)
	})
}

func TestBatchesAndSingleIDsLeaveNoGapAndNoRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, new(counter).reserve, segment.Config{Step: 50, MaxStep: 50})
		all := make([]int64, 4*999)
		var callers sync.WaitGroup
		for i, size := range []int{1, 3, 37, 333} {
			callers.Go(func() {
				own := all[i*999:][:999]
				for batch := range slices.Chunk(own, size) {
					if size == 1 {
						batch[0], _ = g.Next(t.Context())
					} else {
						assert.NoError(t, g.Fill(t.Context(), batch))
					}
				}
				assert.True(t, slices.IsSorted(own))
			})
		}
		callers.Wait()
		slices.Sort(all)
		for i, id := range all {
			require.EqualValues(t, i+1, id)
		}
		assert.EqualValues(t, len(all), g.Stats().Issued)
	})
}

func TestFillThatFailsZeroesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(counter)
		g := open(t, c.reserve, segment.Config{Step: 2})
		c.down.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		ids := []int64{9, 9, 9}
		require.ErrorIs(t, g.Fill(ctx, ids), errDown)
		assert.Equal(t, []int64{1, 2, 0}, ids)
	})
}

func TestOpenSaysThatItsSourceDoesNotAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		silent := func(ctx context.Context, _ string, _ int64) (int64, int64, error) {
			<-ctx.Done()
			return 0, 0, context.Cause(ctx)
		}
		_, err := segment.Open(ctx, silent, "orders", segment.Config{OnStoreError: cancel})
		assert.ErrorContains(t, err, "does not answer")
	})
}

func TestCloseWakesWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(counter)
		g := open(t, c.reserve, segment.Config{Step: 1})
		c.down.Store(true)
		take(t, g, 1)
		time.AfterFunc(time.Minute, func() { _ = g.Close() })
		_, err := g.Next(t.Context())
		assert.ErrorIs(t, err, snowflake.ErrClosed)
	})
}

func TestStoredCounterOfTheFirstFormatIsHonouredOrRefused(t *testing.T) {
	for record, want := range map[string]string{
		`{"version":1,"crc32":1491427557,"data":{"next":5001}}`: "5001 6001 <nil>",
		`{"version":1,"crc32":1491427557,"data":{"next":4001}}`: "checksum",
		`{"version":2}`: "newer",
	} {
		store := fileStore(t)
		_, err := store.CompareAndSwap(t.Context(), "segment:orders", "counter", nil, []byte(record))
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(segment.FromStore(store, 0)(t.Context(), "orders", 0)), want)
	}
	_, _, err := segment.FromStore(fileStore(t), math.MaxInt64-5)(t.Context(), "orders", 10)
	assert.ErrorContains(t, err, "run out")
}

func ExampleGenerator() {
	dir, _ := os.MkdirTemp("", "ids")
	defer func() { _ = os.RemoveAll(dir) }()
	store, _ := snowflake.NewFileStore(dir)

	ctx := context.Background()
	orders, err := segment.Open(ctx, segment.FromStore(store, 5000), "orders", segment.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer orders.Close()
	fmt.Println(orders.Next(ctx))
	fmt.Println(orders.Next(ctx))
	// Output:
	// 5000 <nil>
	// 5001 <nil>
}
