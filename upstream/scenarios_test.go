package upstream_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

// fleet returns n servers with ample room, of which the first few have a fault.
func fleet(n, faulty int, fault server) []server {
	fault.workers = 50
	return append(slices.Repeat([]server{fault}, faulty), slices.Repeat([]server{{workers: 50}}, n-faulty)...)
}

// skipIfShort is for the long simulations. The race detector makes them ten times as slow, so
// make test runs them apart, without it.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("a long simulation")
	}
}

// With -v this prints the table in docs/performance.md.
func TestSimulatedTrouble(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	small, failing := slices.Repeat([]server{{workers: 4}}, 4), server{failRate: 1}
	inZones := func(local server) []server {
		local.workers, local.zone = 50, "a"
		return []server{local, {workers: 50, zone: "b"}, {workers: 50, zone: "c"}}
	}
	const harmless = 0 // nobody may be ejected
	for _, tc := range []struct {
		name string
		scenario
		share float64 // the most that may be lost, as a share of the losses with ejection off
	}{
		{"Traffic rises to twice the capacity", scenario{servers: small, rate: 150, surge: 490}, harmless},
		{"The same, and full servers are Busy", scenario{servers: slices.Repeat([]server{{workers: 4, busy: true}}, 4), rate: 150, surge: 490}, harmless},
		{"The same, with a queue", scenario{servers: small, rate: 150, surge: 490, maxInFlight: 4}, harmless},
		{"Steady load at 85% of the capacity", scenario{servers: small, rate: 270}, harmless},
		{"All servers fail 15%, in zones", scenario{servers: inZones(server{}), zone: "a", rate: 100, errors: 0.15}, harmless},
		{"A client's requests all fail", scenario{servers: fleet(4, 0, server{}), rate: 100, bad: badClient{rate: 100}}, harmless},
		{"One key always fails", scenario{policy: upstream.Consistent, servers: fleet(4, 0, server{}), rate: 20, bad: badClient{rate: 100, keys: 1}}, harmless},
		{"One key always hangs", scenario{policy: upstream.Consistent, servers: fleet(4, 0, server{}), rate: 4, bad: badClient{rate: 4, keys: 1, hangs: true}}, harmless},
		{"1 of 4 fails everything", scenario{servers: fleet(4, 1, failing), rate: 200}, 0.05},
		{"1 of 4 fails 30%", scenario{servers: fleet(4, 1, server{failRate: 0.3}), rate: 200}, 0.3},
		{"The same, and all fail 1%", scenario{servers: fleet(4, 1, server{failRate: 0.3}), rate: 200, errors: 0.01}, 0.5},
		{"1 of 4 hangs", scenario{servers: fleet(4, 1, server{hangs: true}), rate: 200}, 0.05},
		{"1 of 4 fails, with streams", scenario{servers: fleet(4, 1, failing), rate: 20, stream: 5 * time.Second}, 0.3},
		{"1 of 4 breaks its streams", scenario{servers: fleet(4, 1, server{failRate: 1, breaks: true}), rate: 20, stream: 5 * time.Second}, 0.3},
		{"1 of 4 fails, with a queue", scenario{servers: fleet(4, 1, failing), rate: 200, maxInFlight: 4}, 0.05},
		{"7 of 8 fail everything", scenario{servers: fleet(8, 7, failing), rate: 200}, 0.05},
		{"78 of 80 fail everything", scenario{servers: fleet(80, 78, failing), rate: 400}, 0.25},
		{"1 of 4 fails, beside a bad client", scenario{servers: fleet(4, 1, failing), rate: 200, bad: badClient{rate: 100}}, 0.1},
		{"The only local server fails 40%", scenario{servers: inZones(server{failRate: 0.4}), zone: "a", rate: 100}, 0.15},
		{"The only primary fails 40%", scenario{servers: append(fleet(1, 1, server{failRate: 0.4}), server{workers: 50, backup: true}), rate: 100}, 0.15},
		{"All 3 primaries fail, with a backup", scenario{servers: append(fleet(3, 3, failing), server{workers: 50, backup: true}), rate: 200}, 0.05},
	} {
		with, without := tc.run(t, 1, upstream.Ejection{}), tc.run(t, 1, noEjection)
		t.Logf("| %s | %d | %d | %d | %d |", tc.name, with.sent, with.lost, without.lost, with.falseEjections)
		if tc.share == harmless {
			assert.Zero(t, with.ejections, tc.name)
		} else {
			assert.LessOrEqual(t, float64(with.lost), tc.share*float64(without.lost), tc.name)
		}
	}
}

// The simulation's clients report a timeout as a Failure.
func TestQueueLosesLittleMoreThanItsExcess(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	s := scenario{servers: slices.Repeat([]server{{workers: 4}}, 4), rate: 150, surge: 490, maxInFlight: 4}
	const excess = 20 * (640 - 320)
	assert.Less(t, s.run(t, 1, upstream.Ejection{}).lost, excess*11/10)
}

func TestFlakyServerIsKeptWhenItsPeerWouldQueueOrBeFull(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	for _, s := range []scenario{
		{servers: []server{{workers: 8, queues: true, failRate: 0.15}, {workers: 8, queues: true}}, rate: 240},
		{servers: []server{{workers: 8, failRate: 0.15}, {workers: 8}}, rate: 200, maxInFlight: 8},
	} {
		with, without := s.run(t, 1, upstream.Ejection{}), s.run(t, 1, noEjection)
		assert.LessOrEqual(t, with.lost, without.lost+with.sent/100, "%+v", s)
	}
}

var mixes = flag.Uint64("mixes", 24, "how many random scenarios to play; use some hundreds to judge a change of a rule")

func TestEjectionIsNeverWorseThanNone(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	var with, without, falseEjections int
	for seed := range *mixes {
		s := randomScenario(seed)
		on, off := s.run(t, seed, upstream.Ejection{}), s.run(t, seed, noEjection)
		with, without, falseEjections = with+on.lost, without+off.lost, falseEjections+on.falseEjections
		// A group makes random choices of its own, so two runs with the same settings
		// differ. A loss must pass this margin, and do so again.
		limit := func() int { return off.lost + off.lost/8 + off.sent/50 }
		for again := 0; on.lost > limit() && again < 5; again++ {
			on, off = s.run(t, seed, upstream.Ejection{}), s.run(t, seed, noEjection)
		}
		assert.LessOrEqual(t, on.lost, limit(), "seed %d: %+v", seed, s)
	}
	t.Logf("lost %d, and %d with ejection off; %d false ejections", with, without, falseEjections)
	assert.Less(t, with, without)
}

func randomScenario(seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 2))
	s := scenario{policy: []upstream.Policy{upstream.Weighted, upstream.LeastLoaded, upstream.PeakEWMA, upstream.Consistent, upstream.ShortestQueue}[seed%5]}
	if random.IntN(4) == 0 {
		s.stream = 200 * ms
	}
	if random.IntN(3) == 0 {
		s.errors = random.Float64() / 20
	}
	if random.IntN(4) == 0 {
		s.zone = "0"
	}
	var capacity float64
	busy := random.IntN(2) == 0
	for i := range 2 + random.IntN(4) {
		next := server{workers: (2 + random.IntN(4)) * int(1+s.stream/(100*ms)), busy: busy, queues: seed/4%3 == 2, zone: strconv.Itoa(i % 3)}
		if fault := random.IntN(10); fault < 4 {
			next.dead, next.hangs, next.breaks, next.failRate = fault == 0, fault == 1, fault == 2 && s.stream != 0, min(0.15+random.Float64(), 1)
		}
		s.servers, capacity = append(s.servers, next), capacity+float64(next.workers)/(50*ms+s.stream).Seconds()
	}
	if seed/4%3 == 1 {
		s.maxInFlight = (2 + random.IntN(4)) * int(1+s.stream/(100*ms))
	}
	if s.zone != "" {
		capacity /= 3 // the other zones have callers of their own
	}
	s.rate = capacity * (0.15 + 0.6*random.Float64())
	s.surge = capacity * max(2*random.Float64()-1, 0)
	if random.IntN(2) == 0 {
		s.bad = badClient{rate: s.rate * random.Float64(), keys: random.Uint64N(3), hangs: random.IntN(4) == 0}
	}
	return s
}

// Servers with queues answer ever later under overload, which makes every attempt
// look worth a hedge, and every server look hung.
func TestHedgingAndRescueDoNotCollapseAnOverloadedGroup(t *testing.T) {
	t.Parallel()
	lighter.Skip(t)
	served := func(hedge upstream.Hedge) (successes, attempts int64) {
		synctest.Test(t, func(t *testing.T) {
			g, random := open(t, members("ABCD"), config{Hedge: hedge}), rand.New(rand.NewPCG(1, 1))
			workers := map[string]chan struct{}{}
			for _, m := range g.Members() {
				workers[m.ID] = make(chan struct{}, 2)
			}
			var good, made atomic.Int64
			var requests sync.WaitGroup
			for range 4000 { // 200 a second, for a capacity of 160
				time.Sleep(time.Duration(random.ExpFloat64() * float64(5*ms)))
				requests.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					if g.Do(ctx, rota.NoKey, func(ctx context.Context, id string) (upstream.Outcome, error) {
						made.Add(1)
						select {
						case workers[id] <- struct{}{}:
							time.Sleep(50 * ms) // work that has begun is not stopped
							<-workers[id]
							return upstream.Success, nil
						case <-ctx.Done():
							return upstream.Canceled, ctx.Err()
						}
					}) == nil {
						good.Add(1)
					}
				})
			}
			requests.Wait()
			successes, attempts = good.Load(), made.Load()
		})
		return successes, attempts
	}
	plain, _ := served(upstream.Hedge{})
	for _, delay := range []time.Duration{0, 10 * ms} {
		hedged, attempts := served(upstream.Hedge{Ratio: 0.05, Delay: delay})
		t.Logf("delay %v: served %d, and %d without hedging", delay, hedged, plain)
		assert.GreaterOrEqual(t, hedged, plain*92/100)
		assert.LessOrEqual(t, attempts, int64(4000*106/100))
	}
}
