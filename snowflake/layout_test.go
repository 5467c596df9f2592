package snowflake_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rota/rota/snowflake"
)

// TestMain fixes the seed of the property tests; -rapid.seed=0 asks for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestDecodeReadsKnownIDs(t *testing.T) {
	t.Parallel()
	uid := snowflake.Layout{Epoch: time.UnixMilli(1474300800000), Tick: time.Second, TimeBits: 29, WorkerBits: 21, SequenceBits: 13}
	parts := func(milli int64, datacenter, worker, sequence int) snowflake.Parts {
		return snowflake.Parts{Time: time.UnixMilli(milli).UTC(), Datacenter: datacenter, Worker: worker, Sequence: sequence}
	}
	assert.Equal(t, parts(1656432460105, 11, 26, 0), snowflake.Twitter().Decode(1541815603606036480))
	assert.Equal(t, parts(1462015105796, 1, 0, 7), snowflake.Discord().Decode(175928847299117063))
	assert.Equal(t, parts(1686830400000, 0, 456, 123), snowflake.Sonyflake().Decode(465233541865341384))
	assert.Equal(t, parts(1484799346000, 0, 4, 9), uid.Decode(180363646902239241))
	assert.Equal(t, parts(1609459200001, 2, 3, 4), snowflake.Layout{}.Decode(1<<22|2<<17|3<<12|4))
}

func TestAnyLayoutDecodesWhatItMade(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		layout := snowflake.Layout{
			Epoch:               time.Unix(rapid.Int64Range(0, 1e9).Draw(t, "epoch"), 0),
			Tick:                rapid.SampledFrom([]time.Duration{time.Microsecond, 3 * time.Millisecond, time.Second}).Draw(t, "tick"),
			TimeBits:            rapid.IntRange(20, 32).Draw(t, "time bits"),
			DatacenterBits:      rapid.IntRange(0, 4).Draw(t, "datacenter bits"),
			WorkerBits:          rapid.IntRange(0, 7).Draw(t, "worker bits"),
			SequenceBits:        rapid.IntRange(0, 20).Draw(t, "sequence bits"),
			SequenceAboveWorker: rapid.Bool().Draw(t, "order"),
		}
		want := snowflake.Parts{
			Time:       layout.Epoch.Add(time.Duration(rapid.Int64Range(1, 1<<layout.TimeBits-1).Draw(t, "ticks")) * layout.Tick).UTC(),
			Datacenter: rapid.IntRange(0, 1<<layout.DatacenterBits-1).Draw(t, "datacenter"),
			Worker:     rapid.IntRange(0, 1<<layout.WorkerBits-1).Draw(t, "worker"),
			Sequence:   rapid.IntRange(0, min(1<<layout.SequenceBits-1, 300)).Draw(t, "sequence"),
		}
		now := layout.Epoch
		g, err := snowflake.New(snowflake.Config{Layout: layout, Datacenter: want.Datacenter, Worker: want.Worker, RandomStart: 1, Now: func() time.Time { return now }})
		require.NoError(t, err)
		now = want.Time
		ids := make([]snowflake.ID, want.Sequence+1)
		require.NoError(t, g.Fill(ids))
		require.Equal(t, want, layout.Decode(ids[want.Sequence]))
	})
}

func TestBadConfigNamesTheCauseAndTheValidRange(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*snowflake.Config){
		"Worker is 32, must be from 0 to 31":          func(c *snowflake.Config) { c.Worker = 32 },
		"Datacenter is -1, must be from 0 to 31":      func(c *snowflake.Config) { c.Datacenter = -1 },
		"bits is 64, must be from 1 to 63":            func(c *snowflake.Config) { c.Layout.TimeBits++ },
		"WorkerBits is -1, must be from 0 to 31":      func(c *snowflake.Config) { c.Layout.WorkerBits = -1 },
		"Tick is 0s, must be from 1µs":                func(c *snowflake.Config) { c.Layout.Tick = 0 },
		"Epoch is not set":                            func(c *snowflake.Config) { c.Layout.Epoch = time.Time{} },
		"Borrow is -1s, must be from 0s":              func(c *snowflake.Config) { c.Borrow = -time.Second },
		"RandomStart is 4096, must be from 0 to 2048": func(c *snowflake.Config) { c.RandomStart = 4096 },
		"must be from 2200-01-01T00:00:00Z":           func(c *snowflake.Config) { c.Layout.Epoch = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC) },
	} {
		cfg := snowflake.Config{Layout: snowflake.Default()}
		spoil(&cfg)
		_, err := snowflake.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestWorkerFromPodName(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]int{"gw-0": 0, "edge-2-gw-17\n": 17, "gw-3.gateways-1.svc": 3} {
		got, err := snowflake.WorkerFromPodName(name)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, name := range []string{"", "7", "-7", "gw", "gw-", "gw-+1", "gw-5d8f7c9b4-x2k9q", "gw-99999999999"} {
		_, err := snowflake.WorkerFromPodName(name)
		assert.ErrorContains(t, err, "StatefulSet ordinal", name)
	}
}

func TestIDRangeHoldsExactlyTheIDsOfItsTimes(t *testing.T) {
	t.Parallel()
	for _, l := range []snowflake.Layout{snowflake.Default(), snowflake.Sonyflake()} {
		at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		lowest, highest, err := l.IDRange(at.Add(l.Tick/2), at.Add(time.Second))
		require.NoError(t, err)
		assert.Equal(t, at, l.Decode(lowest).Time)
		assert.Equal(t, at.Add(-l.Tick), l.Decode(lowest-1).Time)
		assert.Equal(t, at.Add(time.Second), l.Decode(highest).Time)
		assert.Equal(t, at.Add(time.Second+l.Tick), l.Decode(highest+1).Time)

		farFuture := at.AddDate(1000, 0, 0)
		lowest, highest, _ = l.IDRange(time.Time{}, farFuture)
		assert.Equal(t, []snowflake.ID{0, 1<<63 - 1}, []snowflake.ID{lowest, highest})
		for _, empty := range [][2]time.Time{{{}, l.Epoch.Add(-1)}, {farFuture, farFuture}, {at, at.Add(-1)}} {
			lowest, highest, _ = l.IDRange(empty[0], empty[1])
			assert.Greater(t, lowest, highest)
		}
	}
	_, _, err := snowflake.Layout{TimeBits: 1}.IDRange(time.Time{}, time.Time{})
	assert.ErrorContains(t, err, "Epoch is not set")
}
