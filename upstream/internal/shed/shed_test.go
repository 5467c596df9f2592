package shed

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/upstream/internal/load"
)

const ms, second = time.Millisecond, time.Second

func TestAttemptHoldsItsPlaceForOneAndAHalfTimeouts(t *testing.T) {
	var o openAttempts
	old, answered := o.add(second, 10*second), o.add(second, 10*second)
	o.remove(answered)
	assert.Equal(t, 1, o.count(second, 11499*ms))
	assert.Equal(t, 0, o.count(second, 11500*ms))

	o.add(second, 11500*ms)
	o.remove(old)
	assert.Equal(t, 1, o.count(second, 11500*ms), "a late end frees no other attempt's place")
	assert.Equal(t, 0, o.count(second, time.Hour))
}

func TestLevelsPassWhileTheyAskForClearlyLessThanIsAnswered(t *testing.T) {
	ls := levels{all: []level{{2, 40, 0}, {1, 45, 5 * second}, {0, 1, 0}}}
	assert.True(t, ls.passes(1, 100))
	assert.False(t, ls.passes(1, 99))
	assert.True(t, ls.passes(0, 99))
	assert.False(t, ls.passes(2, 1000), "the lowest")

	assert.True(t, ls.yields(2, 4*second))
	assert.False(t, ls.yields(2, 5*second))
	assert.False(t, ls.yields(1, 4*second), "to itself")
}

func TestLevelsFadeAndAreForgotten(t *testing.T) {
	ls := levels{all: []level{{1, 100, 0}, {0, 0.25, 0}}, answers: 200}
	ls.fade(second, memory*second)
	require.Len(t, ls.all, 1)
	assert.InDelta(t, 36.79, ls.all[0].arrivals, 0.01)
	assert.InDelta(t, 73.58, ls.answers, 0.01)
}

func TestFurtherCriticalitySharesALevel(t *testing.T) {
	var ls levels
	for i := range maxLevels {
		assert.Zero(t, ls.find(10*i), "the most critical is first")
	}
	assert.Equal(t, ls.find(10), ls.find(15))
	assert.Equal(t, ls.find(0), ls.find(-1))
	assert.Len(t, ls.all, maxLevels)
}

func TestScopeSparesAMemberWithFewLossesAndNoQueue(t *testing.T) {
	var s scope
	flooded, other := new(load.Meter), new(load.Meter)
	for range sparedBelow {
		assert.False(t, s.spares(other))
		s.lost(flooded, second)
	}
	assert.True(t, s.spares(other))
	assert.False(t, s.spares(flooded))

	l := &limit{timeout: second}
	s.answered(other, 950*ms, l, reading{now: 2 * second})
	assert.True(t, s.spares(other), "one slow answer is no queue")
	s.answered(other, 950*ms, l, reading{now: 2 * second})
	assert.False(t, s.spares(other))
}

func TestRetestKeepsALimitOnlyIfHalfOfItIsQuicker(t *testing.T) {
	for took, kept := range map[time.Duration]bool{300 * ms: true, 600 * ms: false} {
		l := limit{timeout: second, on: true, places: 40, testedAt: second}
		assert.False(t, l.retesting(600*ms, reading{now: (1 + retestPrepares) * second}))
		assert.True(t, l.retesting(600*ms, reading{now: (1 + retestStarts) * second}))
		assert.InDelta(t, 20, l.places, 0)
		l.retesting(took, reading{now: (2 + retestStarts) * second})
		l.retesting(took, reading{now: (1 + retestEnds) * second})
		assert.Equal(t, kept, l.on)
		assert.InDelta(t, 40, l.places, 0)
	}
}

func TestAnswersTakeNoLockOnceAFloodedMemberGetsNoWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock load.Clock
		clock.Start()
		s := New(&clock, func() (int, int64) { return 0, 0 })
		s.SetEnabled(true)
		flooded, other := new(load.Meter), new(load.Meter)
		time.Sleep(2 * second)
		for range 100 {
			s.Answered(flooded, 900*ms, clock.Now())
		}
		for range 100 {
			s.Lost(flooded, second, clock.Now())
		}
		require.True(t, s.Limiting())

		for range 10 {
			time.Sleep(second)
			s.Answered(other, 100*ms, clock.Now())
		}
		assert.False(t, s.Limiting())
		assert.False(t, s.Alert())
	})
}

func TestQueuesOfMembersThatHaveLeftDoNotCount(t *testing.T) {
	var clock load.Clock
	clock.Start()
	s := New(&clock, nil)
	s.limit.timeout = second
	flooded, gone, idle := new(load.Meter), new(load.Meter), new(load.Meter)
	for range sparedBelow {
		s.scope.lost(flooded, second)
		s.scope.answered(flooded, second, &s.limit, reading{now: second})
		s.scope.answered(gone, second, &s.limit, reading{now: second})
	}
	assert.True(t, s.MaySpare(2, slices.Values([]*load.Meter{flooded, idle})))
	assert.Len(t, s.scope.members, 1)
}
