package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream/internal/health"
)

func TestKeyCountsOnceUntilItSucceedsOrIsForgotten(t *testing.T) {
	var keys failedKeys
	a, b := new(health.Member), new(health.Member)
	assert.False(t, keys.repeats(1, a, time.Second))
	assert.True(t, keys.repeats(1, a, time.Second))
	assert.True(t, keys.repeats(1, b, time.Second))
	assert.False(t, keys.repeats(2, a, time.Second))
	keys.succeeded(1)
	assert.False(t, keys.repeats(1, a, time.Second))
	assert.False(t, keys.repeats(1, a, time.Hour))
}

func TestSamplesPauseWhileTheyEjectNobody(t *testing.T) {
	var s sampler
	now := time.Second
	for _, pause := range []time.Duration{2, 4, 8, 16, 30, 30} {
		for range failuresPerSample {
			assert.True(t, s.allow(now))
		}
		now += pause * time.Second
		assert.False(t, s.allow(now-1))
	}
}
