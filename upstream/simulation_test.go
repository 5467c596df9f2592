package upstream_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// A scenario is 30 s of traffic to simulated servers, with trouble from second 5
// to second 25. An answer takes 20 ms plus an exponential 30 ms, and a client waits
// for 1 s. Every second request may be retried.
type scenario struct {
	policy      upstream.Policy
	servers     []server
	rate        float64 // requests a second
	surge       float64 // extra requests a second, during the trouble
	bad         badClient
	maxInFlight int // a request waits up to 100 ms for a server under this limit
}

type server struct {
	workers int  // it refuses at once when all are taken; one serves 20 requests a second
	queues  bool // instead of refusing
	backup  bool

	// During the trouble:
	failRate    float64
	dead, hangs bool
}

// A badClient sends, during the trouble, requests that no server can serve.
type badClient struct {
	rate  float64
	keys  uint64 // 0 is a new key each time
	hangs bool
}

type totals struct{ sent, lost, ejections int }

type simulation struct {
	scenario
	rig
	start   time.Time
	working map[string]chan struct{}
	byID    map[string]server
	lost    atomic.Int64
}

func (s scenario) run(t *testing.T, seed uint64, ejection upstream.Ejection) (result totals) {
	synctest.Test(t, func(t *testing.T) {
		sim := &simulation{scenario: s, start: time.Now(), working: map[string]chan struct{}{}, byID: map[string]server{}}
		list := numbered(len(s.servers))
		for i, server := range s.servers {
			sim.byID[list[i].ID], sim.working[list[i].ID] = server, make(chan struct{}, server.workers)
			if server.backup {
				list[i].Priority = 1
			}
		}
		sim.rig = open(t, list, config{Policy: s.policy, Ejection: ejection, MaxInFlight: s.maxInFlight})

		var requests sync.WaitGroup
		for random := rand.New(rand.NewPCG(seed, 0)); time.Since(sim.start) < 30*time.Second; {
			good, all := s.rate, s.rate
			if sim.troubled() {
				good, all = s.rate+s.surge, s.rate+s.surge+s.bad.rate
			}
			time.Sleep(time.Duration(random.ExpFloat64() / all * float64(time.Second)))
			bad, own := random.Float64()*all >= good, rand.New(rand.NewPCG(random.Uint64(), 1))
			if !bad {
				result.sent++
			}
			requests.Go(func() {
				if !sim.request(bad, own) && !bad {
					sim.lost.Add(1)
				}
			})
		}
		requests.Wait()
		result.lost, result.ejections = int(sim.lost.Load()), int(sim.ejections())
	})
	return result
}

func (s *simulation) troubled() bool {
	elapsed := time.Since(s.start)
	return elapsed >= 5*time.Second && elapsed < 25*time.Second
}

func (s *simulation) request(bad bool, random *rand.Rand) (served bool) {
	key, repeatable := random.Uint64(), random.IntN(2) == 0
	if bad && s.bad.keys > 0 {
		key %= s.bad.keys
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 100*ms) // for waiting at the group
	defer cancel()
	l, err := s.Acquire(ctx, rota.IntKey(key))
	if err != nil {
		return false
	}
	for {
		outcome := s.serve(l.Value(), bad, random)
		if outcome == upstream.Unreachable || outcome == upstream.Failure && repeatable {
			if next, err := l.Retry(ctx, outcome); err == nil {
				l = next
				continue
			}
		}
		l.Done(outcome)
		return outcome == upstream.Success
	}
}

func (s *simulation) serve(id string, bad bool, random *rand.Rand) upstream.Outcome {
	server, troubled := s.byID[id], s.troubled()
	time.Sleep(ms)
	switch {
	case troubled && server.dead:
		return upstream.Unreachable
	case troubled && server.hangs, bad && s.bad.hangs:
		time.Sleep(time.Second)
		return upstream.Canceled
	case troubled && random.Float64() < server.failRate, bad:
		return upstream.Failure
	}
	if !server.queues && len(s.working[id]) == server.workers {
		return upstream.Failure
	}
	select {
	case s.working[id] <- struct{}{}:
		defer func() { <-s.working[id] }()
	case <-time.After(time.Second):
		return upstream.Canceled
	}
	time.Sleep(20*ms + time.Duration(random.ExpFloat64()*float64(30*ms)))
	return upstream.Success
}

// fleet returns n servers with ample room, of which the first few have a fault.
func fleet(n, faulty int, fault server) []server {
	fault.workers = 50
	return append(slices.Repeat([]server{fault}, faulty), slices.Repeat([]server{{workers: 50}}, n-faulty)...)
}

// With -v this prints the table in docs/health.md.
func TestSimulatedTrouble(t *testing.T) {
	small, failing := slices.Repeat([]server{{workers: 4}}, 4), server{failRate: 1}
	const harmless = 0 // nobody may be ejected
	for _, tc := range []struct {
		name string
		scenario
		share float64 // the most that may be lost, as a share of the losses with ejection off
	}{
		{"Traffic rises to twice the capacity", scenario{servers: small, rate: 150, surge: 490}, harmless},
		{"Steady load at 85% of the capacity", scenario{servers: small, rate: 270}, harmless},
		{"A client's requests all fail", scenario{servers: fleet(4, 0, server{}), rate: 100, bad: badClient{rate: 100}}, harmless},
		{"One key always fails", scenario{policy: upstream.Consistent, servers: fleet(4, 0, server{}), rate: 20, bad: badClient{rate: 100, keys: 1}}, harmless},
		{"One key always hangs", scenario{policy: upstream.Consistent, servers: fleet(4, 0, server{}), rate: 4, bad: badClient{rate: 4, keys: 1, hangs: true}}, harmless},
		{"1 of 4 fails everything", scenario{servers: fleet(4, 1, failing), rate: 200}, 0.05},
		{"1 of 4 fails 30%", scenario{servers: fleet(4, 1, server{failRate: 0.3}), rate: 200}, 0.3},
		{"1 of 4 hangs", scenario{servers: fleet(4, 1, server{hangs: true}), rate: 200}, 0.05},
		{"7 of 8 fail everything", scenario{servers: fleet(8, 7, failing), rate: 200}, 0.05},
		{"1 of 4 fails, beside a bad client", scenario{servers: fleet(4, 1, failing), rate: 200, bad: badClient{rate: 100}}, 0.1},
		{"All 3 primaries fail, with a backup", scenario{servers: append(fleet(3, 3, failing), server{workers: 50, backup: true}), rate: 200}, 0.05},
	} {
		with, without := tc.run(t, 1, upstream.Ejection{}), tc.run(t, 1, noEjection)
		t.Logf("| %s | %d | %d | %d | %d |", tc.name, with.sent, with.lost, without.lost, with.ejections)
		if tc.share == harmless {
			assert.Zero(t, with.ejections, tc.name)
		} else {
			assert.LessOrEqual(t, float64(with.lost), tc.share*float64(without.lost), tc.name)
		}
	}
}

func TestFlakyServerIsKeptWhenItsPeerWouldQueueOrBeFull(t *testing.T) {
	for _, s := range []scenario{
		{servers: []server{{workers: 8, queues: true, failRate: 0.15}, {workers: 8, queues: true}}, rate: 240},
		{servers: []server{{workers: 8, failRate: 0.15}, {workers: 8}}, rate: 200, maxInFlight: 8},
	} {
		with, without := s.run(t, 1, upstream.Ejection{}), s.run(t, 1, noEjection)
		assert.LessOrEqual(t, with.lost, without.lost+with.sent/100, "%+v", s)
	}
}

func TestEjectionIsNeverWorseThanNone(t *testing.T) {
	var with, without int
	for seed := range uint64(24) {
		s := randomScenario(seed)
		on, off := s.run(t, seed, upstream.Ejection{}), s.run(t, seed, noEjection)
		// A group makes random choices of its own, so two runs with the same settings
		// differ. A loss must pass this margin, and do so again.
		limit := off.lost + off.lost/8 + off.sent/100
		for again := 0; on.lost > limit && again < 2; again++ {
			on = s.run(t, seed, upstream.Ejection{})
		}
		assert.LessOrEqual(t, on.lost, limit, "seed %d: %+v", seed, s)
		with, without = with+on.lost, without+off.lost
	}
	t.Logf("lost %d, and %d with ejection off", with, without)
	assert.Less(t, with, without)
}

func randomScenario(seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 2))
	s := scenario{policy: []upstream.Policy{upstream.Weighted, upstream.LeastLoaded, upstream.PeakEWMA, upstream.Consistent}[seed%4]}
	var capacity float64
	for range 2 + random.IntN(4) {
		next := server{workers: 2 + random.IntN(4)}
		if fault := random.IntN(10); fault < 4 {
			next.dead, next.hangs, next.failRate = fault == 0, fault == 1, min(0.15+random.Float64(), 1)
		}
		s.servers, capacity = append(s.servers, next), capacity+20*float64(next.workers)
	}
	switch seed / 4 % 3 {
	case 1:
		s.maxInFlight = 2 + random.IntN(4)
	case 2:
		for i := range s.servers {
			s.servers[i].queues = true
		}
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
