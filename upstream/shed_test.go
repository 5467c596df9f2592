package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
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

// queueingServers each serve 40 requests a second, in 100 ms if there is no queue. They finish
// work whose caller has left.
type queueingServers struct {
	mu     sync.Mutex
	freeAt map[string]time.Time
	hung   string
}

const fourServers = 160 // requests a second

func newQueueingServers() *queueingServers { return &queueingServers{freeAt: map[string]time.Time{}} }

func (s *queueingServers) serve(ctx context.Context, id string) (upstream.Outcome, error) {
	s.mu.Lock()
	wait := max(time.Until(s.freeAt[id]), 0)
	s.freeAt[id] = time.Now().Add(wait + 25*ms)
	if id == s.hung {
		wait = time.Hour
	}
	s.mu.Unlock()
	return after(ctx, wait+100*ms, upstream.Success)
}

// caller returns a request whose caller hangs up after a second.
func (s *queueingServers) caller(g *group, key func() rota.Key) func() error {
	return func() error {
		ctx, cancel := hangUpAfter(context.Background(), time.Second)
		defer cancel()
		return g.Do(ctx, key(), s.serve)
	}
}

func noKey() rota.Key { return rota.NoKey }

func anyKey() rota.Key { return rota.StringKey(fmt.Sprint(rand.Uint64())) }

// everyNth returns a request that is the first at every nth call, and otherwise the second.
func everyNth(n int64, first, second func() error) func() error {
	var count atomic.Int64
	return func() error {
		if count.Add(1)%n == 0 {
			return first()
		}
		return second()
	}
}

// A tally counts the results of one kind of request.
type tally struct{ sent, served, shed atomic.Int64 }

func (c *tally) of(request func() error) func() error {
	return func() error {
		c.sent.Add(1)
		err := request()
		if err == nil {
			c.served.Add(1)
		} else if errors.Is(err, upstream.ErrShed) && errors.Is(err, upstream.ErrFull) {
			c.shed.Add(1)
		}
		return err
	}
}

func (c *tally) share() float64 { return float64(c.served.Load()) / float64(c.sent.Load()) }

func simulate(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

func TestShedKeepsAnOverloadedGroupServing(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	type traffic func(*queueingServers, *group) func() error
	plain := func(s *queueingServers, g *group) func() error { return s.caller(g, noKey) }
	for name, c := range map[string]struct {
		cfg     config
		traffic traffic
	}{
		"callers that hang up": {config{}, plain},
		"hedges":               {config{Hedge: upstream.Hedge{Ratio: 0.1}}, plain},
		"a limit too high":     {config{MaxInFlight: 100}, plain},
		"keys": {config{Policy: upstream.Rendezvous}, func(s *queueingServers, g *group) func() error {
			return s.caller(g, anyKey)
		}},
		"timeouts that are retried": {config{}, func(s *queueingServers, g *group) func() error {
			return func() error {
				return g.Do(context.Background(), rota.NoKey, func(ctx context.Context, id string) (upstream.Outcome, error) {
					ctx, cancel := context.WithTimeout(ctx, time.Second)
					defer cancel()
					if _, err := s.serve(ctx, id); err != nil {
						return upstream.Failure, err
					}
					return upstream.Success, nil
				})
			}
		}},
		"cache hits": {config{}, func(s *queueingServers, g *group) func() error {
			return func() error {
				for range rand.N(3) {
					_ = g.Do(context.Background(), rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
						return after(ctx, ms, upstream.Success)
					})
				}
				return s.caller(g, noKey)()
			}
		}},
	} {
		simulate(t, name, func(t *testing.T) {
			c.cfg.Shed = true
			g := open(t, members("ABCD"), c.cfg)
			request := c.traffic(newQueueingServers(), g.group)
			offer(fourServers/2, 10*time.Second, request)
			assert.Zero(t, g.Totals().Shed)
			var overload tally
			assert.Greater(t, offer(2*fourServers, 30*time.Second, overload.of(request)), 0.7*fourServers)
			assert.Positive(t, overload.shed.Load())
			assert.GreaterOrEqual(t, g.Totals().Shed, uint64(overload.shed.Load()))
			assert.InEpsilon(t, fourServers/2, offer(fourServers/2, 10*time.Second, request), 0.15)
			assert.False(t, g.Totals().Shedding)
		})
	}
}

func TestReconfigureTurnsShedOnAndOff(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{})
		assert.Less(t, offer(2*fourServers, 10*time.Second, newQueueingServers().caller(g.group, noKey)), 0.3*fourServers)
		assert.Zero(t, g.Totals().Shed)

		require.NoError(t, g.Reconfigure(config{Shed: true}))
		request := newQueueingServers().caller(g.group, noKey)
		var shed uint64
		time.AfterFunc(10*time.Second, func() { assert.NoError(t, g.Reconfigure(config{Shed: true, MaxAttempts: 2})) })
		time.AfterFunc(30*time.Second, func() {
			assert.True(t, g.Totals().Shedding)
			assert.NoError(t, g.Reconfigure(config{}))
			shed = g.Totals().Shed
		})
		assert.Greater(t, offer(2*fourServers, 31*time.Second, request), 0.7*fourServers)
		assert.Equal(t, shed, g.Totals().Shed)
		assert.False(t, g.Totals().Shedding)
	})
}

func TestShedServesCriticalWork(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	for _, gateways := range []int{1, 10} {
		simulate(t, fmt.Sprint(gateways, " gateways"), func(t *testing.T) {
			s := newQueueingServers()
			var groups []*group
			for range gateways {
				groups = append(groups, open(t, members("ABCDEFGH"), config{Shed: true}).group)
			}
			mix := func(high, low *tally) func() error {
				at := func(criticality int) func() error {
					return func() error {
						return s.caller(groups[rand.N(gateways)].With(upstream.Rules[string]{Criticality: criticality}), noKey)()
					}
				}
				return everyNth(5, high.of(at(1)), low.of(at(-1)))
			}
			offer(fourServers, 10*time.Second, mix(new(tally), new(tally)))
			var high, low, lowLater tally
			offer(4*fourServers, 6*time.Second, mix(new(tally), new(tally))) // until the first backlog has drained
			offer(4*fourServers, 40*time.Second, mix(&high, &low))           // with a retest of the limit
			t.Logf("served: %.3f of the critical work, and %.3f of the rest", high.share(), low.share())
			assert.Greater(t, high.share(), 0.95)
			assert.Greater(t, low.share(), 0.25, "there is room for 0.37")

			offer(fourServers, 10*time.Second, mix(new(tally), &lowLater))
			assert.Greater(t, lowLater.share(), 0.95)
		})
	}
}

func TestShedLimitsCriticalWorkIfTheMembersShrinkBelowIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, s := open(t, members("ABCD"), config{Shed: true}), newQueueingServers()
		request := everyNth(2, s.caller(g.With(upstream.Rules[string]{Criticality: 1}), noKey), s.caller(g.group, noKey))
		offer(0.8*fourServers, 20*time.Second, request)
		require.NoError(t, g.Update(members("A")))
		var later tally
		time.AfterFunc(30*time.Second, func() { offer(0.8*fourServers, 30*time.Second, later.of(request)) })
		offer(0.8*fourServers, 30*time.Second, request)
		time.Sleep(time.Minute)
		assert.Greater(t, later.share(), 0.2, "there is room for 0.31")
	})
}

func TestShedSparesWorkForIdleMembers(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	only := func(g rig, ids ...string) *group {
		return g.With(upstream.Rules[string]{Only: func(m member) bool { return slices.Contains(ids, m.ID) }})
	}
	session := func(s *queueingServers, g rig, id string) func() error {
		return func() error {
			ctx, cancel := hangUpAfter(context.Background(), time.Second)
			defer cancel()
			l, err := g.AcquireSession(ctx, &upstream.Session{Member: id, Key: rota.StringKey(id)})
			if err != nil {
				return err
			}
			outcome, err := s.serve(ctx, l.Value())
			if err != nil {
				outcome = upstream.Canceled
			}
			l.Done(outcome)
			return err
		}
	}
	for name, requests := range map[string]func(*queueingServers, rig) (flood, other func() error){
		"a session": func(s *queueingServers, g rig) (flood, other func() error) {
			return session(s, g, "A"), everyNth(2, session(s, g, "B"), session(s, g, "C"))
		},
		"a rule, after another on these members": func(s *queueingServers, g rig) (flood, other func() error) {
			flood, other = s.caller(only(g, "A"), noKey), s.caller(only(g, "B", "C"), noKey)
			offer(30, 10*time.Second, other)
			go offer(200, 28*time.Second, flood)
			offer(160, 4*time.Second, other)
			offer(30, 12*time.Second, other)
			return flood, other
		},
		"a rule": func(s *queueingServers, g rig) (flood, other func() error) {
			return s.caller(only(g, "A", "B"), noKey), s.caller(only(g, "C", "D"), noKey)
		},
		"a rule, beside work for any member": func(s *queueingServers, g rig) (flood, other func() error) {
			return s.caller(only(g, "A"), noKey), s.caller(g.group, noKey)
		},
		"a key": func(s *queueingServers, g rig) (flood, other func() error) {
			home := func(key rota.Key) string {
				l := g.acquire(key)
				defer l.Done(upstream.Canceled)
				return l.Value()
			}
			hot, keys := rota.StringKey("hot"), []rota.Key{}
			for len(keys) < 100 {
				if key := anyKey(); home(key) != home(hot) {
					keys = append(keys, key)
				}
			}
			return s.caller(g.group, func() rota.Key { return hot }), s.caller(g.group, func() rota.Key { return keys[rand.N(len(keys))] })
		},
	} {
		simulate(t, name, func(t *testing.T) {
			g := open(t, members("ABCD"), config{Shed: true, Policy: upstream.Rendezvous})
			flood, other := requests(newQueueingServers(), g)
			offer(30, 10*time.Second, other)
			var others tally
			offer(240, 30*time.Second, everyNth(8, others.of(other), flood))
			assert.Positive(t, g.Totals().Shed)
			assert.Less(t, others.shed.Load(), others.sent.Load()/100)
		})
	}
}

func TestShedDoesNotFloodANewMember(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Shed: true})
		request := newQueueingServers().caller(g.group, noKey)
		offer(fourServers/2, 10*time.Second, request)
		offer(4*fourServers, 15*time.Second, request)
		require.NoError(t, g.Update(members("ABCDE")))
		assert.Greater(t, offer(4*fourServers, 10*time.Second, request), 1.0*fourServers)
	})
}

func TestAttemptsThatNeverEndDoNotHoldTheLimit(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Shed: true})
		request := newQueueingServers().caller(g.group, noKey)
		offer(fourServers/2, 10*time.Second, request)
		lost := func() error {
			_, _ = g.TryAcquire(rota.NoKey)
			return assert.AnError
		}
		assert.Greater(t, offer(2*fourServers, 30*time.Second, everyNth(10, lost, request)), 0.6*fourServers)
	})
}

func TestShedServesBesideAHungMember(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, s := open(t, members("ABCD"), config{Shed: true}), newQueueingServers()
		patient := func() error { return g.Do(t.Context(), rota.NoKey, s.serve) }
		request := everyNth(5, patient, s.caller(g.group, noKey))
		offer(80, 10*time.Second, request)
		s.hung = "A"
		var later tally
		time.AfterFunc(12*time.Second, func() { offer(80, 20*time.Second, later.of(request)) })
		offer(3*fourServers, 5*time.Second, request)
		time.Sleep(2 * time.Hour)
		assert.Greater(t, later.share(), 0.95)
	})
}

func TestShedIgnoresAClientWhoseRequestsHangAndOpenStreams(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Shed: true})
		g.streams("A", 500)
		var count atomic.Int64
		offer(200, 20*time.Second, func() error {
			ctx, cancel := hangUpAfter(t.Context(), time.Second)
			defer cancel()
			takes := map[bool]time.Duration{true: 10 * ms, false: time.Hour}[count.Add(1)%5 == 0]
			return g.Do(ctx, rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
				return after(ctx, takes, upstream.Success)
			})
		})
		assert.Zero(t, g.Totals().Shed)
	})
}

func TestShedIgnoresAnImpatientClientWhileAnswersAreNoSlower(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Shed: true})
		request := func(takes, waits time.Duration) func() error {
			return func() error {
				ctx, cancel := hangUpAfter(t.Context(), waits)
				defer cancel()
				return g.Do(ctx, rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
					return after(ctx, takes, upstream.Success)
				})
			}
		}
		time.AfterFunc(10*time.Second, func() { offer(200, 10*time.Second, request(time.Hour, 150*ms)) })
		offer(20, 30*time.Second, request(100*ms, time.Second))
		assert.Zero(t, g.Totals().Shed)
	})
}

// Work that takes 0.7 of the timeout neither raises the limit nor lowers it.
func TestLimitThatIsWrongButSteadyEnds(t *testing.T) {
	lighter.Skip(t)
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Shed: true})
		request := newQueueingServers().caller(g.group, noKey)
		offer(fourServers/2, 10*time.Second, request)
		offer(2*fourServers, 15*time.Second, request)
		slow := func() error {
			return g.Do(t.Context(), rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
				return after(ctx, 700*ms, upstream.Success)
			})
		}
		offer(2*fourServers, 5*time.Second, slow)
		require.True(t, g.Totals().Shedding)
		offer(2*fourServers, 50*time.Second, slow)
		assert.False(t, g.Totals().Shedding)
	})
}

func TestLimitEndsSoonIfSlowWorkHasRoom(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{Shed: true})
		request := func(takes func() time.Duration) func() error {
			return func() error {
				ctx, cancel := hangUpAfter(t.Context(), time.Second)
				defer cancel()
				return g.Do(ctx, rota.NoKey, func(ctx context.Context, _ string) (upstream.Outcome, error) {
					return after(ctx, takes(), upstream.Success)
				})
			}
		}
		slow := request(func() time.Duration { return 600 * ms })
		offer(6, 30*time.Second, request(func() time.Duration { return 100 * ms }))
		offer(30, 2*time.Second, slow)
		offer(30, 3*time.Second, request(func() time.Duration { return time.Hour }))
		require.True(t, g.Totals().Shedding)
		offer(30, 12*time.Second, slow)
		assert.False(t, g.Totals().Shedding)
	})
}
