package replication

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGTIDs(t *testing.T) {
	for _, c := range []struct {
		parse     func(string) (position, error)
		has, want string
		includes  bool
	}{
		{parseDomains, "0-1-10", "", true},
		{parseDomains, "0-1-10,1-2-5", "0-1-9,1-2-5", true},
		{parseDomains, "0-1-10", "0-1-11", false},
		{parseDomains, "0-1-10", "0-1-10,1-2-1", false},
		{parseDomains, "0-1-105", "0-2-101", false},
		{parseGTIDSet, "3e11:1-9,\nffff:4", "3e11:2-9,ffff:4", true},
		{parseGTIDSet, "3e11:1-4:6-9", "3e11:1-8", false},
		{parseGTIDSet, "3e11:1-9", "3e11:1-9,ffff:1", false},
		{parseGTIDSet, "3e11:1-9:import:1-2", "3e11:import:2", true},
		{parseGTIDSet, "3e11:1-9:import:1-2", "3e11:import:3", false},
	} {
		has, err := c.parse(c.has)
		require.NoError(t, err)
		want, err := c.parse(c.want)
		require.NoError(t, err)
		assert.Equal(t, c.includes, has.includes(want), "%q and %q", c.has, c.want)
	}
	_, err := parseDomains("0-1")
	require.ErrorContains(t, err, `"0-1"`)
	_, err = parseGTIDSet("3e11:1-")
	require.ErrorContains(t, err, `"3e11:1-"`)
}

func TestInsertPositionAfterAFullPage(t *testing.T) {
	for offset, want := range map[int64]int64{8192 + 24: 8192, 16<<20 + 40: 16 << 20, 8192 + 32: 8192 + 32, 8192 + 40: 8192 + 40} {
		assert.Equal(t, want, beforePageHeader(offset))
	}
}

func TestAReplicaOfAnyLagFindsASample(t *testing.T) {
	var all samples
	var behind, paused *sample
	start := time.Now()
	for i := range int64(20_000) {
		all.add(primaryAt(i), start.Add(time.Duration(i)))
		behind, paused = all.newestIn(walPosition{offset: i - 300}, behind), all.newestIn(walPosition{offset: min(i, 77)}, paused)
	}
	assert.LessOrEqual(t, len(all), maxSamples)
	assert.InDelta(t, 20_000-300, int(behind.at.Sub(start)), 50)
	assert.EqualValues(t, 77, paused.at.Sub(start))
	assert.Nil(t, all.newestIn(walPosition{timeline: 2, offset: 1e6}, behind))
}

func primaryAt(offset int64) Answer {
	return Answer{position: walPosition{offset: offset}, commits: strconv.FormatInt(offset, 10)}
}
