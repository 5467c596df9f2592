package load

import (
	"math"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/internal/base/cacheline"
)

const ms = time.Millisecond

func TestMeterFillsItsCacheLines(t *testing.T) {
	assert.EqualValues(t, cacheline.Size, unsafe.Sizeof(Meter{}))
}

func TestTestAttemptFollowsAPeersLaterAnswer(t *testing.T) {
	var m Meter
	var group GroupLatency
	send := func(at time.Duration) { m.Begin(new(Wait), Attempt{}, &group, at) }
	send(10 * ms)
	send(20 * ms)
	send(30 * ms)
	assert.True(t, m.Quiet())
	group.Sample(500*ms, 510*ms)
	assert.Zero(t, m.Overtaken(group.NewestAnswered()), "it has had no test attempt")

	send(600 * ms)
	group.Sample(850*ms, 860*ms)
	assert.Equal(t, 250*ms, m.Overtaken(group.NewestAnswered()))
	m.Answered()
	assert.Zero(t, m.Overtaken(group.NewestAnswered()))
}

func TestUnansweredAttemptsOfOneKeyCountOnce(t *testing.T) {
	var m Meter
	for _, bit := range []uint64{1, 1, 2, 1, 2} {
		m.Begin(new(Wait), Attempt{KeyBit: bit}, new(GroupLatency), time.Second)
	}
	_, count := m.Unanswered()
	assert.Equal(t, 2, count)
}

func TestPeakFallsByAFactorOfEInTenSeconds(t *testing.T) {
	var m Meter
	m.RaisePeak(Wait{SentAt: time.Second}, time.Second+100*ms)
	m.Enter(0)
	assert.InEpsilon(t, float64(100*ms)/math.E, m.Peak(m.InFlight(), 11*time.Second+100*ms), 0.06)
	assert.InEpsilon(t, float64(100*ms), m.Peak(m.InFlight(), time.Second+100*ms), 1e-6)
}

func TestSlowestIsRememberedForOneToTwoMinutes(t *testing.T) {
	var group GroupLatency
	group.Lasted(3*time.Second, 70*time.Second)
	group.Lasted(time.Second, 130*time.Second)
	assert.Equal(t, 3*time.Second, group.Slowest(179*time.Second))
	assert.Equal(t, time.Second, group.Slowest(180*time.Second))
	assert.Zero(t, group.Slowest(240*time.Second))
}
