package upstream_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

// inZones makes a member for each letter, with the letter as its zone and value. A hyphen is no zone.
func inZones(letters string) []member {
	list := numbered(len(letters))
	for i := range list {
		list[i].Zone, list[i].Value = strings.Trim(letters[i:i+1], "-"), letters[i:i+1]
	}
	return list
}

func TestWorkStaysInItsZoneAsFarAsTheZoneCanCarryIt(t *testing.T) {
	lighter.Skip(t)
	underEach(t, func(t *testing.T, cfg config) {
		cfg.Zone = "a"
		for zones, want := range map[string]map[string]float64{
			"aabbcc":    {"a": 1},
			"abbbbb":    {"a": 1. / 3, "b": 2. / 3},
			"bbcccc":    {"b": 1. / 3, "c": 2. / 3},
			"abbbccccc": {"a": 1. / 3, "c": 2. / 3},
			"aaab-":     {"a": 0.6, "b": 0.2, "-": 0.2},
		} {
			g := open(t, inZones(zones), cfg)
			got := g.shares(4000)
			assert.Len(t, got, len(want), zones)
			for zone, share := range want {
				assert.InDelta(t, share, float64(got[zone])/4000, 0.04, zones)
			}
			assert.Zero(t, testing.AllocsPerRun(200, func() { g.acquire(rota.NoKey).Done(upstream.Success) }))
		}
	})
}

func TestOtherZonesTakeOverFromOneThatFailsOrHangs(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.Zone, cfg.Ejection.Base = "a", time.Hour
		for _, fault := range []behaviour{{ms, upstream.Failure}, hung} {
			g := open(t, inZones("aabbcc"), cfg)
			g.traffic(500, 10*ms, quick, map[string]behaviour{"a": fault})
			got := g.shares(2000)
			assert.Zero(t, got["a"])
			assert.InDelta(t, 1000, got["b"], 120)
		}
	}, upstream.Weighted, upstream.LeastLoaded, upstream.Consistent)
}

// onePerZone has A in the caller's zone.
func onePerZone() []upstream.Member[string] {
	list := members("ABC")
	for i := range list {
		list[i].Zone = list[i].ID
	}
	return list
}

func TestWorkLeavesAZoneOnlyIfItsLoneMemberIsFarSlower(t *testing.T) {
	t.Parallel()
	for remote, stays := range map[time.Duration]bool{10 * ms: false, 300 * ms: true} {
		underEach(t, func(t *testing.T, cfg config) {
			cfg.Zone = "A"
			g := open(t, onePerZone(), cfg)
			offer(100, 30*time.Second, func() error {
				l := g.acquire(rota.NoKey)
				time.Sleep(map[bool]time.Duration{true: 400 * ms, false: remote}[l.Value() == "A"])
				l.Done(upstream.Success)
				return nil
			})
			local := g.stat("A").Picks
			assert.True(t, stays && local > 2850 || !stays && local < 900, "%d of 3,000 with others at %v", local, remote)
		}, upstream.Weighted, upstream.PeakEWMA)
	}
}

func TestLoneLocalMemberWarmsUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, onePerZone()[1:], config{Zone: "A", SlowStart: time.Minute})
		require.NoError(t, g.Update(onePerZone()))
		assert.InDelta(t, 100, g.shares(1000)["A"], 50)
		time.Sleep(time.Minute)
		assert.Equal(t, 1000, g.shares(1000)["A"])
	})
}
