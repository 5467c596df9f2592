package member

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream/internal/load"
)

func TestWatchlistHasEachMemberOnceUntilItIsReleased(t *testing.T) {
	var l Watchlist
	a, b := New(Spec{ID: "a"}, new(load.Meter)), New(Spec{ID: "b"}, new(load.Meter))
	l.Add(a)
	l.Add(b)
	l.Add(a)
	assert.Equal(t, []*Node{b, a}, l.Take())
	l.Release(b)
	l.Add(a)
	l.Add(b)
	assert.Equal(t, []*Node{b}, l.Take())
}

func TestAnAnswerClearsTheMarkOfAnUnreachableMember(t *testing.T) {
	n := New(Spec{ID: "a"}, new(load.Meter))
	n.SetUnreachable(true, time.Millisecond, time.Second)
	assert.True(t, n.RefusesQuickly())
	n.Meter.Responded()
	assert.False(t, n.LastUnreachable())
}
