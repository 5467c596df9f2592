package snowflake

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A test cannot step the machine's wall clock, so it moves the generator's own
// reckoning the other way.
func TestSystemClockIgnoresAStepBackAndFollowsAStepForward(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		layout := classic(0)
		var reported []time.Duration
		g, err := New(Config{Layout: layout, OnRollback: func(by time.Duration) { reported = append(reported, by) }})
		require.NoError(t, err)
		aheadOfWall := func() time.Duration {
			time.Sleep(time.Millisecond)
			id, err := g.Next()
			require.NoError(t, err)
			return time.Until(layout.Decode(id).Time)
		}

		g.clock.offset.Add(int64(-time.Hour))
		assert.Zero(t, aheadOfWall(), "the first ID after a suspend has the right time")
		assert.Empty(t, reported)

		g.clock.offset.Add(int64(time.Hour))
		assert.Equal(t, time.Hour, aheadOfWall())
		assert.Equal(t, time.Hour, aheadOfWall())
		assert.Equal(t, []time.Duration{time.Hour}, reported)
	})
}
