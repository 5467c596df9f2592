package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// sessionOn returns the session of the client with the given number.
func sessionOn(id string, number int) *upstream.Session {
	return &upstream.Session{Member: id, Key: rota.IntKey(uint64(number)), Client: rota.StringKey(fmt.Sprint(number))}
}

func (r rig) session(s *upstream.Session) lease {
	r.t.Helper()
	l, err := r.AcquireSession(r.t.Context(), s)
	require.NoError(r.t, err)
	return l
}

// visit makes one attempt, and returns where it went.
func (r rig) visit(s *upstream.Session, o upstream.Outcome) string {
	r.t.Helper()
	l := r.session(s)
	l.Done(o)
	return l.Value()
}

// homes counts where 1,000 sessions of one member go.
func (r rig) homes(id, zone string) map[string]int {
	counts := map[string]int{}
	for i := range 1000 {
		s := sessionOn(id, i)
		s.Zone = zone
		counts[r.visit(s, upstream.Success)]++
	}
	return counts
}

func (r rig) cutOffA() {
	for r.stat("A").State != upstream.Ejected {
		l, err := r.AcquireSession(r.t.Context(), &upstream.Session{Member: "A"})
		require.NoError(r.t, err)
		l.Done(upstream.Unreachable)
	}
}

// withBackups makes the last two members backups.
func withBackups(letters string) []member {
	list := members(letters)
	list[len(list)-2].Priority, list[len(list)-1].Priority = 1, 1
	return list
}

func TestSessionMovesToOneMemberWhateverThePolicyAndTheCause(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		removed, draining, ejected := open(t, members("BCD"), config{}), open(t, members("ABCD"), cfg), open(t, members("ABCD"), cfg)
		require.NoError(t, draining.Drain("A"))
		ejected.cutOffA()
		cfg.Ejection.Disabled = true
		dead := open(t, members("ABCD"), cfg)
		for i := range 50 {
			s := sessionOn("A", i)
			want := removed.visit(s, upstream.Success)
			s.Client = rota.StringKey("another address")
			assert.Equal(t, want, draining.visit(s, upstream.Success))
			assert.Equal(t, want, ejected.visit(s, upstream.Success))
			retry, err := dead.session(s).Retry(t.Context(), upstream.Unreachable)
			require.NoError(t, err)
			assert.Equal(t, want, retry.Value())
			retry.Done(upstream.Success)
		}
	})
}

func TestMovedSessionsFollowWeightAndSlowStart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		list := members("BCD")
		list[0].Weight = 2
		r := open(t, list[:2], config{SlowStart: time.Minute})
		time.Sleep(time.Second)
		require.NoError(t, r.Update(list))
		assert.InDelta(t, 32, r.homes("gone", "")["D"], 20)
		assert.Equal(t, map[string]int{"D": 1000}, r.homes("D", ""), "its own sessions stay")
		time.Sleep(time.Minute)
		assert.InDeltaMapValues(t, map[string]int{"B": 500, "C": 250, "D": 250}, r.homes("gone", ""), 50)
	})
}

func TestMovedSessionWaitsForItsNewMember(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, s := open(t, members("ABC"), config{MaxInFlight: 1, Ejection: upstream.Ejection{Disabled: true}}), sessionOn("A", 1)
		first := r.session(sessionOn("gone", 1))
		if first.Value() == "A" {
			s.Member = "B"
		}
		went := make(chan string, 2)
		go func() { went <- r.visit(sessionOn("gone", 1), upstream.Success) }()
		go func() {
			retry, _ := r.session(s).Retry(t.Context(), upstream.Unreachable)
			retry.Done(upstream.Success)
			went <- retry.Value()
		}()
		synctest.Wait()
		assert.Equal(t, 2, r.Totals().Queued)
		first.Done(upstream.Success)
		assert.Equal(t, []string{first.Value(), first.Value()}, []string{<-went, <-went})
	})
}

func TestCallersInAllZonesAgreeOnASession(t *testing.T) {
	t.Parallel()
	list := members("ABCDEF")
	for i := range list {
		list[i].Zone = []string{"x", "y", "z"}[i/2]
	}
	x, y, none := open(t, list, config{Zone: "x"}), open(t, list, config{Zone: "y"}), open(t, list, config{})
	assert.Equal(t, map[string]int{"E": 1000}, x.homes("E", "x"), "a zone alone moves no session")
	assert.InDeltaMapValues(t, map[string]int{"A": 500, "B": 500}, y.homes("gone", "x"), 50)
	for _, r := range []rig{x, y, none} {
		require.NoError(t, r.Drain("A"))
	}
	assert.InDelta(t, 600, x.homes("A", "x")["B"], 50, "a fifth of the weight carries 3/5 of a zone's work")
	for _, zone := range []string{"x", "y", ""} {
		assert.Equal(t, x.homes("A", zone), y.homes("A", zone))
		assert.Equal(t, x.homes("A", zone), none.homes("A", zone))
	}
}

func TestSessionStaysOnABackupOnlyWhileThatIsNeeded(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		r := open(t, withBackups("ABYZ"), cfg)
		r.cutOffA()
		assert.Equal(t, map[string]int{"Y": 1000}, r.homes("Y", ""))
		assert.InDeltaMapValues(t, map[string]int{"B": 700, "Y": 150, "Z": 150}, r.homes("A", ""), 50)

		// A's probe fails, so nothing moves.
		time.Sleep(6 * time.Second)
		probe := r.session(sessionOn("Y", 1))
		assert.Equal(t, "A", probe.Value())
		assert.Equal(t, map[string]int{"Y": 1000}, r.homes("Y", ""))
		retry, err := probe.Retry(t.Context(), upstream.Unreachable)
		require.NoError(t, err)
		assert.Equal(t, "Y", retry.Value())
		retry.Done(upstream.Success)

		time.Sleep(time.Minute)
		assert.InDeltaMapValues(t, map[string]int{"A": 500, "B": 500}, r.homes("Y", ""), 50)
	}, upstream.Weighted, upstream.Rendezvous, upstream.PeakEWMA)
}

func TestSessionKeepsItsBackupWhileThePrimaryIsFullOrFails(t *testing.T) {
	t.Parallel()
	r := open(t, withBackups("AYZ"), config{MaxInFlight: 1})
	held := r.acquire(rota.NoKey)
	assert.Equal(t, map[string]int{"Y": 1000}, r.homes("Y", ""))
	held.Done(upstream.Success)
	for i := range 4 {
		own := []string{"Y", "Z"}[i%2]
		l := r.session(sessionOn(own, 1))
		assert.Equal(t, "A", l.Value())
		l, err := l.Retry(t.Context(), upstream.Failure)
		require.NoError(t, err)
		assert.Equal(t, own, l.Value())
		l.Done(upstream.Success)
	}
}

func TestReturningSessionsFindOutThatThePrimaryHangs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, withBackups("AYZ"), config{})
		for i := range 20 {
			if l := r.session(sessionOn("Y", i)); l.Value() == "Y" {
				l.Done(upstream.Success)
			}
			time.Sleep(100 * ms)
		}
		assert.Equal(t, upstream.Ejected, r.stat("A").State)
	})
}

func TestSessionHasALastResortAndEndsWithTheGroup(t *testing.T) {
	t.Parallel()
	r := open(t, members("A"), config{})
	r.cutOffA()
	assert.Equal(t, "A", r.visit(sessionOn("A", 1), upstream.Canceled))
	require.NoError(t, r.Update(nil))
	_, err := r.AcquireSession(t.Context(), sessionOn("A", 1))
	require.ErrorIs(t, err, rota.ErrNoNodes)
	require.NoError(t, r.Close())
	_, err = r.AcquireSession(t.Context(), sessionOn("A", 1))
	require.ErrorIs(t, err, upstream.ErrClosed)
}

func TestDrainKeepsSessionsForItsTime(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.DrainKeepsSessions, cfg.MaxInFlight = time.Hour, 1
		r, began := open(t, members("AB"), cfg), time.Now()
		require.NoError(t, r.Drain("A"))
		drained := make(chan time.Duration, 1)
		go func() {
			assert.NoError(t, r.WaitDrained(t.Context(), "A"))
			drained <- time.Since(began)
		}()
		time.Sleep(59 * time.Minute)
		require.NoError(t, r.Update(members("ABC")))
		assert.NotContains(t, r.shares(50), "A")
		assert.NotContains(t, r.homes("gone", ""), "A")
		assert.Equal(t, map[string]int{"A": 1000}, r.homes("A", ""))

		first, second := r.session(sessionOn("A", 1)), make(chan lease)
		go func() { second <- r.session(sessionOn("A", 2)) }()
		synctest.Wait()
		first.Done(upstream.Success)
		last := <-second
		assert.Equal(t, "A", last.Value(), "it waits for room")

		time.Sleep(2 * time.Minute)
		assert.NotContains(t, r.homes("A", ""), "A")
		last.Done(upstream.Success)
		assert.Equal(t, 61*time.Minute, <-drained)
	})
}

func TestMemberThatIsAddedAsDrainingKeepsSessions(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		list, began := members("A"), time.Now()
		list[0].Draining = true
		r := open(t, list, config{DrainKeepsSessions: time.Hour})
		assert.Equal(t, "A", r.visit(sessionOn("A", 1), upstream.Success))
		require.NoError(t, r.WaitDrained(t.Context(), "A"))
		assert.Equal(t, time.Hour, time.Since(began))
	})
}

func TestSessionWaitsForTheFirstCheckOfItsDrainingMember(t *testing.T) {
	t.Parallel()
	for want, result := range map[string]error{"A": nil, "B": errors.New("sick")} {
		synctest.Test(t, func(t *testing.T) {
			list, began := members("AB"), time.Now()
			list[0].Draining = true
			r := open(t, list, config{DrainKeepsSessions: time.Hour, Check: upstream.Check[string]{Required: true, Probe: func(_ context.Context, id string) error {
				if id == "B" {
					return nil
				}
				time.Sleep(300 * ms)
				return result
			}}})
			time.Sleep(200 * ms)
			assert.Equal(t, want, r.visit(sessionOn("A", 1), upstream.Success))
			assert.InDelta(t, 350*ms, time.Since(began), float64(50*ms))
		})
	}
}

func TestUnfitDrainingMemberKeepsNoSessions(t *testing.T) {
	t.Parallel()
	failing := func(outcomes ...upstream.Outcome) func(rig, *atomic.Bool) {
		return func(r rig, _ *atomic.Bool) {
			for i, o := range slices.Repeat(outcomes, 10) {
				r.visit(sessionOn("A", i), o)
			}
		}
	}
	down := func(_ rig, sick *atomic.Bool) { sick.Store(true); time.Sleep(10 * time.Second) }
	notReady := func(r rig, _ *atomic.Bool) {
		list := members("AB")
		list[0].NotReady = true
		require.NoError(r.t, r.Update(list))
	}
	for name, c := range map[string]struct{ before, during func(rig, *atomic.Bool) }{
		"ejected":       {before: func(r rig, _ *atomic.Bool) { r.cutOffA() }},
		"was down":      {before: down},
		"was not ready": {before: notReady},
		"is not ready":  {during: notReady},
		"goes down":     {during: down},
		"unreachable":   {during: failing(upstream.Unreachable)},
		"fails":         {during: failing(upstream.Failure)},
		"flaky":         {during: failing(upstream.Failure, upstream.Success)},
		"removed":       {during: func(r rig, _ *atomic.Bool) { require.NoError(r.t, r.Update(members("B"))) }},
		"hangs": {during: func(r rig, _ *atomic.Bool) {
			for i := range 10 {
				defer r.session(sessionOn("A", i)).Done(upstream.Canceled)
				time.Sleep(210 * ms)
				r.shares(1)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sick atomic.Bool
				r := open(t, members("AB"), config{DrainKeepsSessions: time.Hour, Check: upstream.Check[string]{
					Probe: func(_ context.Context, id string) error {
						return map[bool]error{true: errors.New("sick")}[id == "A" && sick.Load()]
					},
				}})
				if c.before != nil {
					c.before(r, &sick)
				}
				require.NoError(t, r.Drain("A"))
				drained := make(chan error, 1)
				go func() { drained <- r.WaitDrained(t.Context(), "A") }()
				if synctest.Wait(); c.during != nil {
					c.during(r, &sick)
				}
				assert.Equal(t, map[string]int{"B": 1000}, r.homes("A", ""))
				synctest.Wait()
				require.Len(t, drained, 1)
				require.NoError(t, <-drained)

				sick.Store(false)
				time.Sleep(time.Minute)
				assert.Equal(t, map[string]int{"B": 1000}, r.homes("A", ""), "WaitDrained has returned")
			})
		})
	}
}

func TestSessionsAreRescuedFromADrainingMemberThatHangs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("AB"), config{DrainKeepsSessions: time.Hour})
		rescued := make(chan string, 100)
		await := func(l lease) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if second, _, err := l.Duplicate(ctx); err == nil {
				second.Done(upstream.Success)
				rescued <- second.Value()
			}
			l.Done(upstream.Canceled)
		}
		require.NoError(t, r.Drain("A"))
		waiting := 0
		for l := r.session(sessionOn("A", 0)); ; l = r.session(sessionOn("A", waiting)) {
			if l.Value() != "A" {
				l.Done(upstream.Success)
				break
			}
			waiting++
			go await(l)
			time.Sleep(100 * ms)
			r.shares(1)
		}
		time.Sleep(time.Hour)
		require.Len(t, rescued, waiting)
		assert.Equal(t, "B", <-rescued)

		require.NoError(t, r.Resume("A"))
		require.NoError(t, r.Drain("A"))
		await(r.session(sessionOn("A", 0)))
		assert.Len(t, rescued, waiting-1, "the next drain starts afresh")
	})
}

func TestOneFailingClientLeavesADrainingMemberAlone(t *testing.T) {
	t.Parallel()
	r := open(t, members("AB"), config{DrainKeepsSessions: time.Hour})
	require.NoError(t, r.Drain("A"))
	for range 5 {
		assert.Equal(t, "A", r.visit(sessionOn("A", 1), upstream.Failure))
	}
	assert.Equal(t, "B", r.visit(sessionOn("A", 1), upstream.Success))
	assert.Greater(t, r.homes("A", "")["A"], 950)
}

func TestRetriesOfOneFailingClientEjectNobody(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ABCD"), config{})
		for range 200 {
			l, err := r.AcquireSession(t.Context(), sessionOn("A", 1))
			require.NoError(t, err)
			for err == nil {
				l, err = l.Retry(t.Context(), upstream.Failure)
			}
			l.Done(upstream.Failure)
			r.shares(2)
			time.Sleep(50 * ms)
		}
		assert.Zero(t, r.ejections())
	})
}

func ExampleSession() {
	group, _ := upstream.New(members("AB"), config{})
	defer group.Close()
	session := &upstream.Session{Member: "A", Key: rota.StringKey("cart 7")}

	_ = group.Drain("A")
	lease, _ := group.AcquireSession(context.Background(), session)
	lease.Done(upstream.Success)
	session.Member = lease.Node().ID()
	fmt.Println(session.Member)
	// Output: B
}
