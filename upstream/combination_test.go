package upstream_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/upstream"
)

var (
	worlds     = flag.Int("worlds", 60, "how many worlds TestCombinations plays")
	firstWorld = flag.Uint64("first-world", 0, "the seed of the first")
)

// TestCombinations draws settings, changes of the list, faults and kinds of caller together. A
// group rolls dice of its own, so a world that fails may need several runs to fail again.
func TestCombinations(t *testing.T) {
	t.Parallel()
	count := uint64(*worlds)
	if testing.Short() {
		count /= 6
	}
	for seed := *firstWorld; seed < *firstWorld+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { newWorld(t, seed).play() })
		})
	}
}

const (
	troubledTime = 8 * time.Second  // of random events
	calmTime     = 12 * time.Second // in which only one member hangs, if any
	stepTime     = 20 * ms
)

// A world is a group with simulated servers and callers.
type world struct {
	rig
	random       *rand.Rand // for the test's own goroutine
	cfg          config
	list         []member
	usesRetryFor bool   // some of its settings may
	unlucky      string // the one member that may hang
	over         context.Context
	end          context.CancelFunc
	running      sync.WaitGroup

	mu      sync.Mutex // guards the rest, and the callers' fields
	faults  map[string]fault
	open    map[string]int // leases, by the member's value
	callers map[*caller]bool
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 27)), faults: map[string]fault{}, open: map[string]int{}, callers: map[*caller]bool{}}
	w.over, w.end = context.WithCancel(t.Context())
	w.usesRetryFor = w.random.IntN(4) == 0
	w.cfg = w.drawConfig()
	for _, m := range members("ABCDEFGH"[:4+w.random.IntN(5)]) {
		m.Zone, m.Priority, m.MaxInFlight = oneOf(w.random, "x", "x", "y"), oneOf(w.random, 0, 0, 0, 0, 1), oneOf(w.random, 0, 0, 0, 0, 0, 3)
		w.list = append(w.list, m)
	}
	w.unlucky = oneOf(w.random, w.list...).ID
	w.rig = open(t, w.list, w.cfg)
	t.Logf("%+v", w.cfg)
	return w
}

func (w *world) drawConfig() config {
	r := w.random
	cfg := config{
		Policy: oneOf(r, upstream.Policies()...), MaxInFlight: oneOf(r, 0, 1, 2, 8), MaxQueue: oneOf(r, 0, 0, 20), Shed: r.IntN(4) == 0,
		Zone: oneOf(r, "", "", "x"), SlowStart: oneOf(r, 0, 0, 2*time.Second), DrainKeepsSessions: oneOf(r, 0, time.Second, time.Hour),
		Hedge: upstream.Hedge{Ratio: oneOf(r, 0, 0, 0.1)}, Ejection: upstream.Ejection{Base: oneOf(r, 0, time.Second), Disabled: r.IntN(10) == 0},
	}
	if w.usesRetryFor {
		cfg.RetryFor = oneOf(r, 0, time.Second)
	}
	if cfg.Policy == upstream.Consistent && r.IntN(4) > 0 {
		cfg.Policy = upstream.Rendezvous // its rebuilds are slow
	}
	if cfg.Policy == upstream.Consistent || cfg.Policy == upstream.Rendezvous {
		cfg.LoadBound = oneOf(r, 0, 1.25)
	}
	if r.IntN(3) == 0 {
		cfg.Check = upstream.Check[string]{Interval: 300 * ms, Required: r.IntN(3) == 0, Probe: func(_ context.Context, value string) error {
			if w.faultOf(value) == refuses {
				return errors.New("refused")
			}
			return nil
		}}
	}
	return cfg
}

func (w *world) play() {
	began, arrivals := time.Now(), 1+w.random.IntN(4)
	for time.Since(began) < troubledTime {
		if w.random.IntN(15) == 0 {
			w.happen()
		}
		w.step(arrivals)
	}
	w.calmDown()
	for time.Since(began) < troubledTime+calmTime {
		w.step(1)
	}
	w.checkNobodyStaysOnAHungMember()
	w.end()
	w.running.Wait()
	w.checkCountsAreZero()
}

func (w *world) step(arrivals int) {
	for range arrivals {
		c := w.newCaller()
		w.running.Go(c.run)
		time.Sleep(stepTime / time.Duration(arrivals))
	}
	synctest.Wait()
	w.checkNobodyWaitsBesideRoom()
}

func (w *world) reconfigure() {
	w.cfg = w.drawConfig()
	w.t.Logf("%+v", w.cfg)
	synctest.Wait() // or a lease from before would be held to the new limit
	require.NoError(w.t, w.Reconfigure(w.cfg))
}

// happen changes one member, or the settings.
func (w *world) happen() {
	i := w.random.IntN(len(w.list))
	switch m := &w.list[i]; w.random.IntN(14) {
	case 12, 13:
		w.reconfigure()
	case 0:
		require.NoError(w.t, w.Drain(m.ID))
	case 1:
		require.NoError(w.t, w.Resume(m.ID))
	case 2:
		m.NotReady = !m.NotReady
	case 3:
		m.Draining = !m.Draining
	case 4:
		m.Instance += "'"
		m.Value = m.ID + m.Instance
	case 5: // it leaves, and is back with the next change
		require.NoError(w.t, w.Update(slices.Delete(slices.Clone(w.list), i, i+1)))
		w.step(1)
	case 6, 7:
		w.setFault(w.unlucky, hangs)
	default:
		w.setFault(m.ID, oneOf(w.random, works, works, fails, refuses, isBusy, isSlow, pauses))
	}
	require.NoError(w.t, w.Update(w.list))
}

// calmDown mends all but a hung member, which may stay draining or leave the list.
func (w *world) calmDown() {
	for i := range w.list {
		if m := &w.list[i]; m.ID != w.unlucky || w.faultOf(m.ID) != hangs {
			w.setFault(m.ID, works)
			m.Draining, m.NotReady = false, false
			require.NoError(w.t, w.Resume(m.ID))
		}
	}
	if w.random.IntN(4) == 0 {
		w.list = slices.DeleteFunc(w.list, func(m member) bool { return m.ID == w.unlucky })
	}
	require.NoError(w.t, w.Update(w.list))
}

// checkNobodyWaitsBesideRoom allows two steps, since some changes are applied in the background.
// Work under RetryFor may be in a pause.
func (w *world) checkNobodyWaitsBesideRoom() {
	stats := w.Stats()
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.callers {
		if !c.waits || !c.couldBeServed(stats) {
			c.neglected = 0
		} else if c.neglected++; c.neglected == 3 && !c.mayPause || c.neglected == 20 {
			w.t.Errorf("%v waits, although there is room: %+v", c, stats)
		}
	}
}

// checkLimit needs w.mu.
func (w *world) checkLimit(l lease) {
	if limit := l.Node().MaxInFlight(); limit > 0 && w.open[l.Value()] > limit {
		w.t.Errorf("%s has %d leases, and its limit is %d", l.Value(), w.open[l.Value()], limit)
	}
}

func (w *world) checkNobodyStaysOnAHungMember() {
	stats := w.Stats()
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.callers {
		if c.rescuable && len(c.only) != 1 && !w.cfg.Ejection.Disabled && time.Since(c.sentAt) > calmTime*3/4 {
			w.t.Errorf("%v has been on a hung member for %v: %+v", c, time.Since(c.sentAt), stats)
		}
	}
}

func (w *world) checkCountsAreZero() {
	assert.Zero(w.t, w.inFlight())
	assert.Zero(w.t, w.Totals().Queued)
	require.NoError(w.t, w.Update(nil))
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
	defer cancel()
	for _, m := range members("ABCDEFGH") {
		assert.NoError(w.t, w.WaitDrained(ctx, m.ID))
	}
}
