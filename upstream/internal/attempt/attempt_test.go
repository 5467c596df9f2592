package attempt

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyOneCopyFinishesASlot(t *testing.T) {
	var s Slot
	first := s.Generation()
	assert.True(t, s.Lock(first))
	s.SetCause(first, io.EOF)
	s.Unlock(first)
	assert.True(t, s.Finish(first))
	assert.False(t, s.Finish(first))
	assert.False(t, s.Lock(first))
	assert.NoError(t, s.TakeCause(s.Generation()), "the next attempt has no cause yet")
}

func TestFailoverSpendsTimeAndNotAttempts(t *testing.T) {
	var h *History
	for range 3 {
		assert.NoError(t, h.Then("dead", false, time.Millisecond).Exhausted(2))
		h = h.Then("dead", false, time.Millisecond)
	}
	assert.NoError(t, h.Then("a", true, 0).Exhausted(2))
	assert.ErrorIs(t, h.Then("a", true, 0).Beside("b").Exhausted(2), ErrNoAttempts)
	assert.ErrorIs(t, h.Then("slow", false, 10*time.Second).Exhausted(2), ErrNoFailover)
}

func TestRescuesShareTheRetryBudgetAndHedgesDoNot(t *testing.T) {
	b := NewBudgets(Config{RetriesPerSecond: 0.2, HedgeRatio: 0.5})
	b.Count(1, true, time.Second)
	b.Count(2, true, time.Second)
	var allowed []bool
	for _, kind := range []Kind{Retry, Rescue, Retry, Hedge, Hedge} {
		allowed = append(allowed, b.Spend(kind, time.Second))
	}
	assert.Equal(t, []bool{true, true, false, true, false}, allowed)
}
