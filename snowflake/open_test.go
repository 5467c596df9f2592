package snowflake_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/snowflake"
)

// A memory is a store of one space that works in simulated time.
type memory struct {
	mu      sync.Mutex
	records map[string][]byte
}

func newMemory() *memory { return &memory{records: map[string][]byte{}} }

func (m *memory) Load(context.Context, string) (map[string][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.records), nil
}

func (m *memory) CompareAndSwap(_ context.Context, _, key string, old, next []byte) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !bytes.Equal(m.records[key], old) {
		return false, nil
	}
	m.records[key] = next
	return true, nil
}

var errDown = errors.New("the store is down")

// A host is a generator with its own clock and its own link to the store.
type host struct {
	*snowflake.Generator
	*memory
	skew                      atomic.Int64
	down, hung, loseNextReply atomic.Bool
}

func (h *host) reach(ctx context.Context) error {
	if h.hung.Load() {
		<-ctx.Done()
	}
	if h.down.Load() {
		return errDown
	}
	return ctx.Err()
}

func (h *host) Load(ctx context.Context, space string) (map[string][]byte, error) {
	if err := h.reach(ctx); err != nil {
		return nil, err
	}
	return h.memory.Load(ctx, space)
}

func (h *host) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	if err := h.reach(ctx); err != nil {
		return false, err
	}
	swapped, err := h.memory.CompareAndSwap(ctx, space, key, old, next)
	return swapped && !h.loseNextReply.Swap(false), err
}

func (h *host) crash() {
	h.down.Store(true)
	_ = h.Close()
}

func withWorkerBits(bits int) snowflake.Layout {
	l := snowflake.Default()
	l.Epoch, l.DatacenterBits, l.WorkerBits = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC), 0, bits
	return l
}

func tryHost(t *testing.T, m *memory, skew time.Duration, cfg snowflake.Config) (h *host, err error) {
	h = &host{memory: m}
	h.skew.Store(int64(skew))
	cfg.Now = func() time.Time { return time.Now().Add(time.Duration(h.skew.Load())) }
	if cfg.Layout == (snowflake.Layout{}) {
		cfg.Layout = withWorkerBits(3)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if h.Generator, err = snowflake.Open(ctx, h, cfg); err == nil {
		t.Cleanup(h.crash)
	}
	return h, err
}

func startHost(t *testing.T, m *memory, skew time.Duration, cfg snowflake.Config) *host {
	t.Helper()
	h, err := tryHost(t, m, skew, cfg)
	require.NoError(t, err)
	return h
}

func (h *host) id(t *testing.T) snowflake.ID {
	t.Helper()
	id, err := h.Next()
	require.NoError(t, err)
	return id
}

func (h *host) worker(t *testing.T) int { return withWorkerBits(3).Decode(h.id(t)).Worker }

func simulated(t *testing.T, test func(*testing.T, *memory)) {
	synctest.Test(t, func(t *testing.T) { test(t, newMemory()) })
}

func TestRestartWithTheClockSetBackTakesAnotherWorker(t *testing.T) {
	t.Parallel()
	for _, stop := range []func(*host){(*host).crash, func(h *host) { _ = h.Close() }} {
		simulated(t, func(t *testing.T, m *memory) {
			first := startHost(t, m, 0, snowflake.Config{})
			assert.Equal(t, 0, first.worker(t))
			stop(first)
			assert.Equal(t, 1, startHost(t, m, -time.Second, snowflake.Config{}).worker(t))
		})
	}
}

func TestRestartsNeverExhaustTheWorkers(t *testing.T) {
	t.Parallel()
	simulated(t, func(t *testing.T, m *memory) {
		began, last := time.Now(), snowflake.ID(0)
		for range 1025 {
			h := startHost(t, m, 0, snowflake.Config{Layout: withWorkerBits(0)})
			id := h.id(t)
			require.Greater(t, id, last)
			require.NoError(t, h.Close())
			last = id
		}
		assert.Less(t, time.Since(began), 2*time.Second, "Close frees the worker at once")
	})
}

func TestOpenWaitsForAWorkerUnderItsContext(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]snowflake.Config{
		"all 1 of datacenter 0": {Layout: withWorkerBits(0)},
		"worker 5 is granted":   {Worker: 5, PinWorker: true},
	} {
		simulated(t, func(t *testing.T, m *memory) {
			owner := startHost(t, m, 0, cfg)
			_, err := tryHost(t, m, 0, cfg)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, want)
			owner.crash()
			assert.Equal(t, cfg.Worker, startHost(t, m, 0, cfg).Stats().Worker)
		})
	}
}

func TestOutageIsRiddenOutThenReportedThenOver(t *testing.T) {
	t.Parallel()
	for _, hung := range []bool{false, true} {
		simulated(t, func(t *testing.T, m *memory) {
			var reports atomic.Uint64
			h := startHost(t, m, 0, snowflake.Config{OnStoreError: func(error) { reports.Add(1) }})
			time.Sleep(time.Minute + time.Second)
			h.down.Store(true)
			h.hung.Store(hung)
			time.Sleep(7 * time.Second)
			h.id(t)
			time.Sleep(3 * time.Second)
			asked := time.Now()
			_, err := h.Next()
			require.ErrorIs(t, err, snowflake.ErrNoGrant)
			assert.ErrorIs(t, err, errDown)
			assert.Equal(t, asked, time.Now(), "it does not wait")
			assert.Zero(t, h.Stats().GrantLeft)

			assert.Equal(t, 0, startHost(t, m, 0, snowflake.Config{}).worker(t))
			h.down.Store(false)
			h.hung.Store(false)
			time.Sleep(6 * time.Second)
			assert.Equal(t, 1, h.worker(t), "its worker was taken meanwhile")
			assert.Equal(t, reports.Load(), h.Stats().StoreErrors)
		})
	}
}

func TestOwnerWhoseWorkerIsTakenMovesOnWithoutAGap(t *testing.T) {
	t.Parallel()
	simulated(t, func(t *testing.T, m *memory) {
		h := startHost(t, m, 0, snowflake.Config{Grant: time.Second})
		assert.Equal(t, 0, startHost(t, m, time.Hour, snowflake.Config{}).worker(t))
		began := time.Now()
		for range 3000 {
			h.id(t)
			time.Sleep(time.Millisecond)
		}
		assert.Equal(t, 3*time.Second, time.Since(began), "Next never waited")
		assert.Equal(t, 1, h.worker(t))
	})
}

func TestClockThatLeapsAheadGetsANewGrantAtOnce(t *testing.T) {
	t.Parallel()
	simulated(t, func(t *testing.T, m *memory) {
		h, began := startHost(t, m, 0, snowflake.Config{}), time.Now()
		h.skew.Store(int64(time.Hour))
		assert.Equal(t, 0, h.worker(t))
		assert.Equal(t, began, time.Now())
	})
}

func TestLostReplyCostsNoWorker(t *testing.T) {
	t.Parallel()
	simulated(t, func(t *testing.T, m *memory) {
		h := startHost(t, m, 0, snowflake.Config{})
		h.loseNextReply.Store(true)
		time.Sleep(time.Minute)
		assert.Equal(t, 0, h.worker(t))
		h.loseNextReply.Store(true)
		require.NoError(t, h.Close())
		assert.Len(t, m.records, 1)
	})
}

func TestCrashLoopWithAClockYearsAheadSpoilsAtMostHalf(t *testing.T) {
	t.Parallel()
	for period, most := range map[time.Duration]int{0: 4, 11 * time.Second: 1} {
		simulated(t, func(t *testing.T, m *memory) {
			sane, spoiled := startHost(t, m, 0, snowflake.Config{}), map[int]bool{}
			for range 100 {
				h := startHost(t, m, 5*365*24*time.Hour, snowflake.Config{})
				spoiled[h.worker(t)] = true
				h.crash()
				time.Sleep(period)
			}
			assert.Len(t, spoiled, most)
			assert.Equal(t, 0, sane.worker(t))
			startHost(t, m, 0, snowflake.Config{}).id(t)
		})
	}
}

func TestWholeFleetStartsAfterYearsOfRest(t *testing.T) {
	t.Parallel()
	simulated(t, func(t *testing.T, m *memory) {
		startHost(t, m, 0, snowflake.Config{}).crash()
		workers := map[int]bool{}
		for range 8 {
			workers[startHost(t, m, 5*365*24*time.Hour, snowflake.Config{}).worker(t)] = true
		}
		assert.Len(t, workers, 8)
	})
}

func TestNoDuplicateUnderRandomFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(lighter.Count(10)) {
		simulated(t, func(t *testing.T, m *memory) {
			random, seen := rand.New(rand.NewPCG(seed, 0)), map[snowflake.ID]bool{}
			skew := func() time.Duration { return time.Duration(random.IntN(9)-4) * 50 * time.Millisecond }
			cfg := snowflake.Config{Grant: 100 * time.Millisecond, Borrow: time.Duration(seed%2) * 20 * time.Millisecond, Layout: withWorkerBits(3)}
			cfg.Layout.Tick, cfg.Layout.TimeBits, cfg.Layout.SequenceBits = 10*time.Millisecond, 36, 2
			var hosts [4]*host
			var last [4]snowflake.ID
			for range 4000 {
				i := random.IntN(len(hosts))
				if hosts[i] == nil {
					hosts[i], last[i] = startHost(t, m, skew(), cfg), 0
				}
				switch h := hosts[i]; random.IntN(60) {
				case 0:
					h.crash()
					hosts[i] = nil
				case 1:
					_ = h.Close()
					hosts[i] = nil
				case 2, 3:
					h.down.Store(!h.down.Load())
				case 4:
					h.skew.Store(int64(skew()))
				case 5:
					h.loseNextReply.Store(true)
				default:
					if id, err := h.Next(); err == nil {
						require.False(t, seen[id], "seed %d", seed)
						require.Greater(t, id, last[i])
						seen[id], last[i] = true, id
					}
					time.Sleep(2 * time.Millisecond)
				}
			}
			assert.Greater(t, len(seen), 1000)
		})
	}
}

// Version 1 of the record, which every release must open.
const firstFormat = `{"version":1,"crc32":1728026416,"data":{"layout":{"epoch":"2021-01-01T00:00:00Z","tick_ns":1000000,"bits":[41,5,5,12],` +
	`"sequence_above_worker":false},"revision":7,"owner":"","floor":5,"ceiling":2000000000000}}`

func TestStoredRecordOfTheFirstFormatIsHonoured(t *testing.T) {
	t.Parallel()
	m := &memory{records: map[string][]byte{"0-0": []byte(firstFormat)}}
	assert.Equal(t, 1, startHost(t, m, 0, snowflake.Config{Layout: snowflake.Default()}).Stats().Worker)
}

func TestStrangeRecordIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	refused := func(key string, record []byte, layout snowflake.Layout) error {
		m := &memory{records: map[string][]byte{key: record}}
		_, err := tryHost(t, m, 0, snowflake.Config{Layout: layout})
		assert.Equal(t, map[string][]byte{key: record}, m.records)
		return err
	}
	good := []byte(firstFormat)
	assert.ErrorContains(t, refused("9-0", good, snowflake.Twitter()), "another layout")
	assert.ErrorContains(t, refused("0-32", good, snowflake.Default()), "its key")
	for want, record := range map[string]string{"version 2, newer": `{"version":2,"crc32":"?"}`, "no version": `{}`, "damaged": ``} {
		assert.ErrorContains(t, refused("0-0", []byte(record), snowflake.Default()), want)
	}
	for i := range good {
		damaged := bytes.Clone(good)
		damaged[i] ^= 1
		assert.ErrorContains(t, refused("0-0", damaged, snowflake.Default()), `record "0-0"`, fmt.Sprint("byte ", i))
	}
}

func TestOpenSaysWhyItIsWaiting(t *testing.T) {
	t.Parallel()
	simulated(t, func(t *testing.T, m *memory) {
		var reports []error
		cfg := snowflake.Config{Layout: withWorkerBits(0), OnStoreError: func(err error) { reports = append(reports, err) }}
		silent := &host{memory: m}
		silent.hung.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
		defer cancel()
		_, err := snowflake.Open(ctx, silent, cfg)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Len(t, reports, 2)

		startHost(t, m, 0, cfg)
		_, err = tryHost(t, m, 0, cfg)
		require.Error(t, err)
		assert.ErrorContains(t, reports[2], "no worker is free")
	})
}

// A costly is a store that asks for long grants, and counts its writes.
type costly struct {
	*memory
	writes atomic.Int64
}

func (*costly) LongestGrant() time.Duration { return time.Minute }

func (c *costly) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	c.writes.Add(1)
	return c.memory.CompareAndSwap(ctx, space, key, old, next)
}

func TestOnlyTheDefaultGrantGrowsOnACostlyStore(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cfg    snowflake.Config
		writes int
	}{{snowflake.Config{}, 242}, {snowflake.Config{PinWorker: true}, 1441}, {snowflake.Config{Grant: 10 * time.Second}, 1441}} {
		simulated(t, func(t *testing.T, m *memory) {
			store := &costly{memory: m}
			c.cfg.Layout = withWorkerBits(3)
			g, err := snowflake.Open(t.Context(), store, c.cfg)
			require.NoError(t, err)
			defer g.Close()
			assert.InDelta(t, 10, g.Stats().GrantLeft.Seconds(), 0.1)
			for range 3600 {
				time.Sleep(time.Second)
				require.GreaterOrEqual(t, g.Stats().GrantLeft, 7500*time.Millisecond)
			}
			assert.InDelta(t, c.writes, store.writes.Load(), 1)
		})
	}
}
