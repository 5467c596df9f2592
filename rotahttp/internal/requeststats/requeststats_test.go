package requeststats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSnapshotHasClassesAndCumulativeBuckets(t *testing.T) {
	var c Counter
	c.CountStatus(204)
	c.CountStatus(999)
	c.CountError()
	for _, took := range []time.Duration{5 * time.Millisecond, 6 * time.Millisecond, time.Minute} {
		c.AddLatency(took)
	}
	s := c.Snapshot()
	assert.Equal(t, map[string]uint64{"error": 1, "1xx": 0, "2xx": 1, "3xx": 0, "4xx": 0, "5xx": 1}, s.Responses)
	assert.Equal(t, []Bucket{{5 * time.Millisecond, 1}, {10 * time.Millisecond, 2}}, s.Latency[:2])
	assert.Equal(t, Bucket{10 * time.Second, 2}, s.Latency[bucketCount-1])
	assert.EqualValues(t, 3, s.Requests)
	assert.Equal(t, 60.011, s.LatencySeconds)
}
