package upstream_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

// batch queues n requests at once, and returns how many failed and how long they all took.
func (r rig) batch(n int, answer func(request int, member string) behaviour) (lost int64, took time.Duration) {
	var failed atomic.Int64
	var wg sync.WaitGroup
	began := time.Now()
	for request := range n {
		wg.Go(func() {
			l, err := r.Acquire(r.t.Context(), rota.NoKey)
			assert.NoError(r.t, err)
			b := answer(request, l.Value())
			time.Sleep(b.after)
			if l.Done(b.outcome); b.outcome != upstream.Success {
				failed.Add(1)
			}
		})
		synctest.Wait()
	}
	wg.Wait()
	return failed.Load(), time.Since(began)
}

func TestMemberThatFailsAtOnceDoesNotEmptyTheQueue(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	underEach(t, func(t *testing.T, cfg config) {
		for _, outcome := range []upstream.Outcome{upstream.Failure, upstream.Busy} {
			cfg.MaxInFlight = 2
			g := open(t, members("ABC"), cfg)
			lost, _ := g.batch(200, func(_ int, member string) behaviour {
				if member == "A" {
					return behaviour{ms, outcome}
				}
				return behaviour{time.Second, upstream.Success}
			})
			assert.LessOrEqual(t, lost, int64(40), outcome)
			assert.NotZero(t, g.stat("A").Ejections)
		}
	})
}

func TestOneCallerThatLeavesALongQueueDoesNotEndTheRests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{MaxInFlight: 2})
		time.AfterFunc(20*ms, func() {
			ctx, cancel := context.WithTimeout(t.Context(), 100*ms)
			defer cancel()
			_, err := g.Acquire(ctx, rota.NoKey)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
		lost, _ := g.batch(300, func(_ int, member string) behaviour {
			return map[bool]behaviour{true: {ms, upstream.Failure}, false: {time.Second, upstream.Success}}[member == "A"]
		})
		assert.LessOrEqual(t, lost, int64(40))
	})
}

func TestOldWorkThatSucceedsDoesNotEndTheRests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{MaxInFlight: 16})
		lost, _ := g.batch(600, func(request int, member string) behaviour {
			if member == "A" && request >= 48 {
				return behaviour{ms, upstream.Failure}
			}
			return behaviour{time.Duration(1000+request*37%500) * ms, upstream.Success}
		})
		assert.LessOrEqual(t, lost, int64(40))
	})
}

func TestBadClientInTheQueueCostsNoCapacity(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]func(request int) bool{
		"nine in ten": func(request int) bool { return request%10 != 0 },
		"bursts":      func(request int) bool { return request%100 >= 92 },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				took := func(ejection upstream.Ejection) time.Duration {
					_, took := open(t, members("ABC"), config{MaxInFlight: 2, Ejection: ejection}).batch(1000, func(request int, _ string) behaviour {
						if bad(request) {
							return behaviour{ms, upstream.Failure}
						}
						return behaviour{time.Duration(900+request*37%200) * ms, upstream.Success}
					})
					return took
				}
				assert.InEpsilon(t, took(noEjection), took(upstream.Ejection{}), 0.05)
			})
		})
	}
}

func TestRestEndsWhileThePeersStayFull(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 3})
		for range 3 {
			g.on("B").Responded()
		}
		for range 5 {
			g.on("A").Done(upstream.Failure)
		}
		for _, places := range []int{0, 1, 2} { // none, then one, then the others
			for range places {
				g.acquire(rota.NoKey).Responded()
			}
			_, err := g.TryAcquire(rota.NoKey)
			require.ErrorIs(t, err, upstream.ErrFull)
			time.Sleep(11 * ms)
		}
		assert.Zero(t, g.ejections())
	})
}

func TestRestsStopWhenTheQueueLosesARequest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1})
		g.on("B").Responded()
		for range 5 {
			g.on("A").Done(upstream.Failure)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*ms)
		defer cancel()
		_, err := g.Acquire(ctx, rota.NoKey)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(20 * ms)
		for range 10 {
			g.acquire(rota.NoKey).Done(upstream.Failure) // which fails the test if A rests
		}
	})
}

func TestNewWorkThatIsAnsweredEndsTheRests(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]func(lease){
		"a stream":  lease.Responded,
		"a success": func(l lease) { l.Done(upstream.Success) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := restingA(t, 50)
				time.Sleep(time.Second)
				answer(g.acquire(rota.NoKey))
				g.acquire(rota.NoKey).Done(upstream.Failure)
				_, err := g.TryAcquire(rota.NoKey)
				assert.NoError(t, err)
			})
		})
	}
}

func TestWhileStreamsBreakOnlyOneThatLastsEndsTheRests(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		open int // beside the stream that breaks
		age  time.Duration
		want error
	}{
		"none is open": {0, time.Second, upstream.ErrFull},
		"one is new":   {1, 30 * ms, upstream.ErrFull},
		"one lasts":    {1, time.Second, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := restingA(t, 0)
				time.Sleep(time.Second)
				streams := g.streams("A", 1+test.open)
				time.Sleep(test.age)
				streams[0].Done(upstream.Failure)
				_, err := g.TryAcquire(rota.NoKey)
				assert.ErrorIs(t, err, test.want)
			})
		})
	}
}

func TestRepeatsOfOneKeyBringNoMoreRests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := restingA(t, 0)
		began := time.Now()
		for range 8 {
			l, err := g.AcquireSession(t.Context(), sessionOn("A", 1))
			require.NoError(t, err)
			l.Done(upstream.Failure)
		}
		assert.Equal(t, 10*ms+40*ms, time.Since(began), "the first rest, and one for the key's first failure")
	})
}

// restingA returns a group in which B is full, and A holds some streams and has begun its first rest.
func restingA(t *testing.T, streams int) rig {
	t.Helper()
	g := open(t, members("AB"), config{MaxInFlight: 100})
	g.streams("B", 100)
	g.streams("A", streams)
	for range 5 {
		g.acquire(rota.NoKey).Done(upstream.Failure)
	}
	_, err := g.TryAcquire(rota.NoKey)
	require.ErrorIs(t, err, upstream.ErrFull)
	return g
}
