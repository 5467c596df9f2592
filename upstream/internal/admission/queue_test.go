package admission

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream/internal/load"
)

// A testQueue gives out places, and counts the offers that it takes to do so.
type testQueue struct {
	Gate[int]
	waiting sync.WaitGroup
	offers  int
	served  []int
}

func newTestQueue(t *testing.T) *testQueue {
	q, clock := new(testQueue), new(load.Clock)
	clock.Start()
	q.Init(Config[int]{Clock: clock, Latency: new(load.GroupLatency)})
	t.Cleanup(q.waiting.Wait)
	return q
}

// add queues a waiter that needs one of places.
func (q *testQueue) add(ctx context.Context, name int, w *Waiter, places *int) {
	w.Place = func() bool {
		if q.offers++; *places == 0 {
			return false
		}
		*places, q.served = *places-1, append(q.served, name)
		return true
	}
	q.waiting.Go(func() { _ = q.Wait(ctx, w) })
	synctest.Wait()
}

func TestOnlyTheLaneOfAFreedMemberIsLookedAt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, rooms, places := newTestQueue(t), make([]Room[int], 500), make([]int, 500)
		for i := range rooms {
			q.add(t.Context(), i, &Waiter{Lane: rooms[i].Lane()}, &places[i])
		}
		q.offers, places[7] = 0, 1
		q.Left(&rooms[7])
		q.Serve()
		assert.Equal(t, 1, q.offers)

		places[300], places[9] = 1, 1
		q.MembersChanged()
		q.Serve()
		assert.Equal(t, []int{7, 9, 300}, q.served)
	})
}

func TestLateWaitersComeLastAndNewestFirstUntilTheyOutstayTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, places := newTestQueue(t), 0
		serve := func(n int) { places = n; q.Serve() }
		for i := range 4 {
			q.add(t.Context(), i, new(Waiter), &places)
		}
		time.Sleep(950 * time.Millisecond)
		q.lateness = lateness{needed: 100 * time.Millisecond, callers: time.Second, lastLoss: q.clock.Now()}
		q.add(t.Context(), 4, new(Waiter), &places)
		serve(2)
		time.Sleep(200 * time.Millisecond)
		serve(3)
		assert.Equal(t, []int{4, 3, 0, 1, 2}, q.served)
	})
}
