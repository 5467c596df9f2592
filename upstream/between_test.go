package upstream_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// These tests are about what happens between two features.

func TestWaitingSessionFollowsChangesOfTheList(t *testing.T) {
	t.Parallel()
	for name, change := range map[string][]member{
		"its target drains": {{ID: "A", Value: "A", Draining: true}, {ID: "B", Value: "B"}},
		"its own returns":   members("AB"),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := open(t, members("A"), config{MaxInFlight: 1, DrainKeepsSessions: time.Hour})
			r.streams("A", 1)
			go r.AcquireSession(t.Context(), sessionOn("A", 1)) //nolint:errcheck // It is only ahead in the lane.
			synctest.Wait()
			time.AfterFunc(time.Second, func() { assert.NoError(t, r.Update(change)) })
			began := time.Now()
			assert.Equal(t, "B", r.session(sessionOn("B", 2)).Value(), name)
			assert.Equal(t, time.Second, time.Since(began), name)
		})
	}
}

func TestWaitingSessionMovesWhenADrainStopsKeepingIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := open(t, members("AB"), config{MaxInFlight: 1, DrainKeepsSessions: time.Minute}), time.Now()
		r.streams("A", 1)
		require.NoError(t, r.Drain("A"))
		assert.Equal(t, "B", r.session(sessionOn("A", 1)).Value())
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestWaitDrainedCoversEarlierInstances(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := open(t, members("A"), config{}), time.Now()
		for _, instance := range []string{"2", "3"} {
			l := r.acquire(rota.NoKey)
			time.AfterFunc(map[string]time.Duration{"2": time.Minute, "3": time.Second}[instance], func() { l.Done(upstream.Success) })
			require.NoError(t, r.Update([]member{{ID: "A", Instance: instance}}))
		}
		require.NoError(t, r.Drain("A"))
		require.NoError(t, r.WaitDrained(t.Context(), "A"))
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestOnEventMayCloseItsGroup(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var r rig
		var heard atomic.Int64
		r = open(t, nil, config{OnEvent: func(upstream.Event) {
			assert.NoError(t, r.Close())
			heard.Add(1)
		}})
		require.NoError(t, r.Update(members("ABC")))
		time.Sleep(time.Minute)
		assert.EqualValues(t, 3, heard.Load())
	})
}

func TestLastRetryGoesToAnUnreachableMemberOnlyIfItRefusesAtOnce(t *testing.T) {
	t.Parallel()
	for dial, retried := range map[time.Duration]bool{ms: true, 3 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			r := open(t, members("AB"), config{Ejection: upstream.Ejection{Base: time.Hour}})
			for r.stat("A").State != upstream.Ejected {
				l := r.session(sessionOn("A", 1))
				time.Sleep(dial)
				l.Done(upstream.Unreachable)
			}
			_, err := r.acquire(rota.NoKey).Retry(t.Context(), upstream.Failure)
			assert.Equal(t, retried, err == nil)
		})
	}
}

func TestKeysStayWhileAllMembersWarmAlike(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		cfg.SlowStart = time.Minute
		r := open(t, members("Z"), cfg)
		require.NoError(t, r.Update(members("ABCDEFGH")))
		homes := func() (all string) {
			for key := range uint64(200) {
				l := r.acquire(rota.IntKey(key))
				all += l.Value()
				l.Done(upstream.Success)
			}
			return all
		}
		cold := homes()
		time.Sleep(time.Hour)
		assert.Equal(t, homes(), cold)
	}, upstream.Hash, upstream.Consistent, upstream.Rendezvous)
}

func TestSessionThatWaitsForItsBackupFollowsThePrimarysReturn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, []member{{ID: "A", Value: "A"}, {ID: "B", Value: "B", Priority: 1}}, config{MaxInFlight: 1})
		require.NoError(t, r.Drain("A"))
		r.streams("B", 1)
		time.AfterFunc(time.Second, func() { assert.NoError(t, r.Resume("A")) })
		assert.Equal(t, "A", r.session(sessionOn("B", 1)).Value())
	})
}

// Only is called at each look at a waiter, so it counts the queue's work.
func TestReleasesElsewhereDoNotDisturbWaitingRetries(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, []member{{ID: "A", Value: "A"}, {ID: "B", Value: "B", MaxInFlight: 1}}, config{Ejection: upstream.Ejection{Disabled: true}})
		r.streams("B", 1)
		var looks atomic.Int64
		counted := r.with(rules{Only: func(member) bool { looks.Add(1); return true }})
		for range 100 {
			go counted.acquire(rota.NoKey).Retry(t.Context(), upstream.Unreachable) //nolint:errcheck // It waits to the end.
			synctest.Wait()
		}
		looks.Store(0)
		r.shares(100)
		assert.Equal(t, 100, r.Totals().Queued)
		assert.Zero(t, looks.Load())
	})
}
