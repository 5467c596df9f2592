package upstream_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

// A model does random things to a group, and keeps its own account of them.
type model struct {
	rig
	random *rand.Rand
	cfg    config
	list   []member
	open   []work
	flaky  string // the members that tend to fail

	failedAt map[string]time.Time
}

type work struct {
	lease   lease
	tried   string
	counted int
}

func TestModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			if seed >= 2 {
				skipIfShort(t)
			}
			underEach(t, func(t *testing.T, cfg config) {
				cfg.MaxInFlight = int(seed % 3)
				cfg.SlowStart = time.Duration(seed%2) * 10 * time.Second
				cfg.Ejection.Failures = int(seed%2) * 2
				steps := 2500
				if cfg.Policy == upstream.Consistent {
					cfg.LoadBound, steps = float64(seed/2%2)*1.25, 500 // its rebuilds are slow
				}
				m := &model{rig: open(t, nil, cfg), random: rand.New(rand.NewPCG(seed, 7)), cfg: cfg, failedAt: map[string]time.Time{}}
				m.update()
				for range lighter.Count(steps) {
					m.step()
					synctest.Wait()
					m.checkCounts()
				}
				for _, w := range m.open {
					w.lease.Done(upstream.Success)
				}
				require.Zero(t, m.inFlight())
			})
		})
	}
}

func (m *model) step() {
	switch n := m.random.IntN(100); {
	case n < 2:
		m.update()
	case n < 3 && len(m.list) > 0:
		change := []func(string) error{m.Drain, m.Resume, m.Resume}[m.random.IntN(3)]
		require.NoError(m.t, change(m.list[m.random.IntN(len(m.list))].ID))
	case n < 8:
		time.Sleep(time.Duration(m.random.ExpFloat64() * float64(time.Second)))
	case n < 50 || len(m.open) == 0:
		m.acquire()
	default:
		m.advance(m.random.IntN(len(m.open)))
	}
}

func (m *model) update() {
	weighted := slices.Contains([]upstream.Policy{upstream.Weighted, upstream.Consistent, upstream.LeastLoaded, upstream.PeakEWMA, upstream.ShortestQueue}, m.cfg.Policy)
	m.list, m.flaky = nil, ""
	for _, next := range members("ABCDEF") {
		next.Priority, next.Draining = m.random.IntN(4)/3, m.random.IntN(8) == 0
		if weighted {
			next.Weight = m.random.IntN(4)
		}
		if m.random.IntN(4) > 0 {
			m.list = append(m.list, next)
		}
		if m.random.IntN(2) == 0 {
			m.flaky += next.ID
		}
	}
	require.NoError(m.t, m.Update(m.list))
}

// available returns the untried members that are healthy and have room.
func (m *model) available(tried string) (ids string) {
	for _, s := range m.Stats() {
		mayRest := time.Since(m.failedAt[s.ID]) <= 2*time.Second
		if s.State == upstream.Healthy && !strings.Contains(tried, s.ID) && (m.cfg.MaxInFlight == 0 || s.InFlight < m.cfg.MaxInFlight && !mayRest) {
			ids += s.ID
		}
	}
	return ids
}

func (m *model) checkChoice(l lease, tried string) {
	require.NotContains(m.t, tried, l.Value())
	require.True(m.t, slices.ContainsFunc(m.list, func(x member) bool { return x.ID == l.Value() && !x.Draining }))
	require.NotEqual(m.t, upstream.Draining, m.stat(l.Value()).State)
	if m.stat(l.Value()).State == upstream.Ejected {
		require.Empty(m.t, m.available(tried), "took an ejected member")
	}
}

func (m *model) acquire() {
	key := []rota.Key{rota.NoKey, rota.IntKey(m.random.Uint64N(4))}[m.random.IntN(2)]
	before := m.available("") // the call can end an ejection, and can eject a silent member
	l, err := m.TryAcquire(key)
	if err != nil {
		require.False(m.t, strings.ContainsAny(m.available(""), before), err)
		if slices.ContainsFunc(m.Stats(), func(s upstream.Stats) bool { return s.State != upstream.Draining }) {
			require.ErrorIs(m.t, err, upstream.ErrFull)
			require.NotZero(m.t, m.cfg.MaxInFlight)
		}
		return
	}
	m.checkChoice(l, "")
	m.open = append(m.open, work{lease: l, tried: l.Value()})
}

func (m *model) advance(i int) {
	w := &m.open[i]
	outcome := upstream.Success
	if strings.Contains(m.flaky, w.lease.Value()) {
		outcome = upstream.Outcome(1 + m.random.IntN(4))
		m.failedAt[w.lease.Value()] = time.Now()
	}
	switch n := m.random.IntN(12); {
	case n < 3:
		[]func(){w.lease.Responded, w.lease.Exempt, w.lease.Expect}[n]()
	case n < 6 && outcome != upstream.Success && m.retry(w, outcome):
	default:
		w.lease.Done(outcome)
		w.lease.Done(upstream.Failure)
		m.open = slices.Delete(m.open, i, i+1)
	}
}

func (m *model) retry(w *work, o upstream.Outcome) bool {
	ctx, cancel := context.WithTimeout(m.t.Context(), ms)
	defer cancel()
	if o != upstream.Unreachable {
		w.counted++
	}
	fitBefore := m.available(w.tried)
	next, err := w.lease.Retry(ctx, o)
	if err != nil {
		if w.counted < 3 && !strings.Contains(err.Error(), "budget") && !strings.Contains(err.Error(), "unreachable") {
			require.False(m.t, strings.ContainsAny(m.available(w.tried), fitBefore), err)
		}
		return false
	}
	require.Less(m.t, w.counted, 3)
	m.checkChoice(next, w.tried)
	w.lease, w.tried = next, w.tried+next.Value()
	return true
}

func (m *model) checkCounts() {
	held := map[string]int{}
	for _, w := range m.open {
		held[w.lease.Value()]++
	}
	serving, capped := 0, 0
	for _, s := range m.Stats() {
		if held[s.ID] != s.InFlight || m.cfg.MaxInFlight > 0 && s.InFlight > m.cfg.MaxInFlight {
			m.t.Fatalf("%d leases are open on %+v", held[s.ID], s)
		}
		if s.State != upstream.Draining {
			serving++
		}
		if s.State == upstream.Ejected && strings.HasPrefix(s.Reason, "2 failures in a row") {
			capped++
		}
	}
	require.LessOrEqual(m.t, capped, serving/2)
}
