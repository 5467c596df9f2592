package upstream_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// rescueTime returns a channel that gets how long it took until l was rescued, or 0 if that
// did not happen in a minute.
func (r rig) rescueTime(l lease) <-chan time.Duration {
	took, began := make(chan time.Duration, 1), time.Now()
	go func() {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
		defer cancel()
		if second, err := l.Rescue(ctx); err == nil {
			second.Done(upstream.Success)
			took <- time.Since(began)
		}
		close(took)
	}()
	return took
}

func TestHangIsFoundOnAMemberThatGetsNoPicks(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  config
		then func(rig) error
	}{
		"full":         {cfg: config{MaxInFlight: 1}},
		"least-loaded": {cfg: config{Policy: upstream.LeastLoaded}},
		"draining":     {then: func(r rig) error { return r.Drain("A") }},
		"removed":      {then: func(r rig) error { return r.Update(members("BCD")) }},
		"replaced":     {then: func(r rig) error { return r.Update(append(members("BCD"), member{ID: "A", Value: "A", Instance: "2"})) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := open(t, members("ABCD"), c.cfg)
				r.traffic(40, 10*ms, quick, nil)
				rescued := r.rescueTime(r.session(sessionOn("A", 1)))
				if c.then != nil {
					require.NoError(t, c.then(r))
				}
				r.traffic(100, 10*ms, quick, nil)
				assert.Empty(t, rescued, "a session waits for a member that may only have paused")
				r.traffic(200, 10*ms, quick, nil)
				assert.InDelta(t, 2*time.Second, <-rescued, float64(200*ms))
				assert.Equal(t, name == "full", r.ejections() > 0)
			})
		})
	}
}

func TestHangIsFoundWhileItHoldsEveryCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("AB"), config{})
		var rescued <-chan time.Duration
		for range 4 {
			rescued = r.rescueTime(r.on("A"))
			r.traffic(1, 10*ms, quick, nil)
		}
		assert.InDelta(t, 450*ms, <-rescued, float64(100*ms))
		time.Sleep(time.Minute)
	})
}

func TestSlowWorkUnderASmallLimitIsNoHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCD"), config{MaxInFlight: 1})
		for round := range 10 {
			l := r.acquire(rota.NoKey)
			rescued := r.rescueTime(l)
			r.traffic(150, 10*ms, quick, nil)
			l.Done(upstream.Success)
			assert.Equal(t, round == 0, len(rescued) == 1, "the first teaches how long work can take")
		}
		assert.Zero(t, r.ejections())
		time.Sleep(time.Minute)
	})
}

func TestBurstOfSlowWorkEjectsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCD"), config{MaxInFlight: 2})
		r.traffic(40, 10*ms, quick, nil)
		for _, id := range "AABBCC" {
			defer r.session(sessionOn(string(id), int(id))).Done(upstream.Success)
		}
		r.traffic(1000, 10*ms, quick, nil)
		assert.Zero(t, r.ejections())
	})
}

func TestWorkThatHangsEverywhereIsSentOnlyTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCDEFGH"), config{MaxInFlight: 1})
		var done sync.WaitGroup
		done.Go(func() { r.traffic(1000, 10*ms, quick, nil) })
		second, err := r.acquire(rota.NoKey).Rescue(t.Context())
		require.NoError(t, err)
		assert.Zero(t, <-r.rescueTime(second))
		done.Wait()
	})
}

func TestHangAfterASlowSpellIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCD"), config{})
		r.traffic(1000, 10*ms, behaviour{10 * time.Second, upstream.Success}, nil)
		assert.Less(t, r.traffic(2000, 10*ms, quick, map[string]behaviour{"B": {time.Hour, upstream.Canceled}})["B"], 100)
	})
}

func TestMemberThatPassesItsChecksGetsMoreTimeForEachProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("AB"), config{Check: upstream.Check[string]{Probe: func(context.Context, string) error { return nil }}})
		var callers sync.WaitGroup
		for range 3000 {
			l := r.acquire(rota.NoKey)
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), map[string]time.Duration{"A": 700 * ms, "B": 5 * ms}[l.Value()])
				defer cancel()
				if second, err := l.Rescue(ctx); err == nil {
					l.Done(upstream.Canceled)
					second.Done(upstream.Success)
				}
				l.Done(upstream.Success)
			})
			time.Sleep(10 * ms)
		}
		callers.Wait()
		assert.Equal(t, upstream.Healthy, r.stat("A").State)
		assert.EqualValues(t, 2, r.ejections(), "after 200 ms and 400 ms; the next probe has 800 ms")
	})
}
