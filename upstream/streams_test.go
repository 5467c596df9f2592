package upstream_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// streams opens n leases on one member, which have all begun to answer.
func (r rig) streams(id string, n int) []lease {
	r.t.Helper()
	leases := make([]lease, n)
	for i := range leases {
		l, err := r.AcquireSession(r.t.Context(), &upstream.Session{Member: id})
		require.NoError(r.t, err)
		l.Responded()
		leases[i] = l
	}
	return leases
}

func TestStreamsThatNeverEndShowThatThePeersWork(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		streams := func(fails func(request int, member string) bool) (g rig, lost int) {
			g = open(t, members("ABC"), cfg)
			for request := range 600 {
				time.Sleep(ms)
				if l := g.acquire(rota.NoKey); fails(request, l.Value()) {
					l.Done(upstream.Failure)
					lost++
				} else {
					l.Responded()
				}
			}
			return g, lost
		}
		g, lost := streams(func(_ int, member string) bool { return member == "A" })
		assert.Equal(t, upstream.Ejected, g.stat("A").State)
		assert.LessOrEqual(t, lost, 60)

		g, _ = streams(func(request int, _ string) bool { return request%7 < 2 })
		assert.Zero(t, g.ejections(), "a bad client")
	}, upstream.Weighted, upstream.LeastLoaded, upstream.Atomic)
}

func TestOneFinishedStreamDoesNotHideTheOpenOnes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{})
		finishing := g.streams("B", 1)[0]
		for range 30 {
			time.Sleep(ms)
			if l := g.acquire(rota.NoKey); l.Value() == "A" {
				l.Done(upstream.Failure)
				finishing.Done(upstream.Success)
			} else {
				l.Responded()
			}
		}
		assert.Equal(t, upstream.Ejected, g.stat("A").State)
	})
}

func TestOldStreamsThatBreakDoNotHideNewOnes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{})
		for range 3 { // restarts
			old := g.streams("A", 99)
			time.Sleep(time.Minute)
			for _, l := range old {
				l.Done(upstream.Failure)
				time.Sleep(10 * ms)
				g.acquire(rota.NoKey).Responded()
			}
		}
		assert.Zero(t, g.ejections())
		assert.Equal(t, 99, g.stat("A").InFlight)
	})
}

func TestMemberWhoseNewStreamsAllBreakIsEjected(t *testing.T) {
	t.Parallel()
	// Most leases on a member that answers in microseconds have no time of their start.
	for _, latency := range []time.Duration{ms, 5 * time.Microsecond} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("ABC"), config{})
			time.Sleep(time.Minute)
			for request := range 630 {
				l := g.acquire(rota.NoKey)
				time.Sleep(latency)
				if l.Responded(); request < 600 {
					l.Done(upstream.Success)
				} else if l.Value() == "A" {
					l.Done(upstream.Failure)
				}
			}
			assert.Equal(t, upstream.Ejected, g.stat("A").State, latency)
		})
	}
}

func TestFailuresWithAnsweredStreamsBetweenThemAreNotInARow(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{})
		for range 8 {
			g.streams("A", 1)
			g.on("A").Done(upstream.Unreachable)
		}
		assert.Zero(t, g.ejections())
	})
}

func TestMemberWhoseAnswersAllStallIsEjected(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{})
		for range 900 {
			time.Sleep(100 * ms)
			l := g.acquire(rota.NoKey)
			if l.Responded(); l.Value() == "A" {
				time.AfterFunc(30*time.Second, func() { l.Done(upstream.Failure) })
			} else {
				l.Done(upstream.Success)
			}
		}
		assert.NotZero(t, g.stat("A").Ejections)
	})
}
