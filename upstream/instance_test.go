package upstream_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// editFirst updates the group with a change to its first member.
func (r rig) editFirst(edit func(*member)) {
	list := r.Members()
	edit(&list[0])
	require.NoError(r.t, r.Update(list))
	synctest.Wait()
}

func (r rig) flapFirst() {
	r.editFirst(func(m *member) { m.NotReady = true })
	r.editFirst(func(m *member) { m.NotReady = false })
}

func (r rig) homesOfKeys() (homes []string) {
	for i := range 200 {
		l := r.acquire(rota.StringKey(strconv.Itoa(i)))
		homes = append(homes, l.Value())
		l.Done(upstream.Success)
	}
	return homes
}

func TestNewInstanceStartsAfreshAndKeepsItsKeys(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		var events []upstream.Event
		cfg.OnEvent = func(e upstream.Event) { events = append(events, e) }
		r := open(t, members("abc"), cfg)
		homes, old := r.homesOfKeys(), r.on("a")
		r.eject("a", upstream.Unreachable)
		require.NoError(t, r.Drain("a"))
		synctest.Wait()
		before := len(events)

		r.editFirst(func(m *member) { m.Instance = "2" })
		assert.Equal(t, []upstream.Event{
			{ID: "a", From: upstream.Draining, To: upstream.Removed, Reason: "replaced by a new instance"},
			{ID: "a", From: upstream.Removed, To: upstream.Healthy, Reason: "added"},
		}, events[before:])
		assert.Error(t, old.Node().Context().Err())
		assert.Zero(t, r.stat("a").InFlight)
		old.Done(upstream.Unreachable)
		assert.Zero(t, r.stat("a").Failures)
		assert.Equal(t, homes, r.homesOfKeys())
		assert.NoError(t, r.Drain("a"))
	}, upstream.Consistent, upstream.Rendezvous, upstream.Hash)
}

func TestRequiredChecksStartAfresh(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(rig){
		"a new instance": func(r rig) { r.editFirst(func(m *member) { m.Instance += "x" }) },
		"ready again":    rig.flapFirst,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var broken atomic.Bool
				r := open(t, members("a"), config{Check: upstream.Check[string]{
					Required: true, Interval: time.Hour, Fall: 3, Rise: 3,
					Probe: func(context.Context, string) error { return map[bool]error{true: errors.New("no")}[broken.Load()] },
				}})
				synctest.Wait()
				for _, want := range []upstream.State{upstream.Down, upstream.Healthy} {
					broken.Store(want == upstream.Down)
					restart(r)
					assert.Equal(t, want, r.stat("a").State)
				}
			})
		})
	}
}

func TestNotReadyMemberGetsNoWorkAndKeepsItsDrain(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		list := members("abcz")
		list[3].Priority = 1
		list[1].NotReady = true
		r := open(t, list, cfg)
		r.editFirst(func(m *member) { m.NotReady = true })
		assert.Equal(t, map[string]int{"c": 50}, r.shares(50), "nothing spills to the backup")
		assert.Equal(t, "not ready", r.stat("a").Reason)
		moved := r.session(sessionOn("a", 1))
		assert.Equal(t, "c", moved.Value())
		moved.Done(upstream.Success)

		require.NoError(t, r.Drain("a"))
		r.flapFirst()
		assert.Equal(t, upstream.Draining, r.stat("a").State)
		assert.Equal(t, "set to drain", r.stat("a").Reason)
		require.NoError(t, r.Resume("a"))
		assert.Equal(t, upstream.Healthy, r.stat("a").State)
	})
}

func TestMemberThatIsReadyAgainEndsItsEjectionAndStartsSlowly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("ab"), config{SlowStart: time.Minute})
		r.eject("a", upstream.Unreachable)
		r.flapFirst()
		assert.InDelta(t, 2000/11, r.shares(2000)["a"], 70)
		assert.Equal(t, upstream.Healthy, r.stat("a").State)
	})
}

func TestMembersThatReturnToAGroupWithNoneReadyAreWarmAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("abc"), config{Policy: upstream.Consistent, SlowStart: time.Minute})
		homes, list := r.homesOfKeys(), members("abc")
		for i := range list {
			list[i].NotReady = true
		}
		require.NoError(t, r.Update(list))
		assert.False(t, r.Ready())
		require.NoError(t, r.Update(members("abc")))
		assert.Equal(t, homes, r.homesOfKeys())
	})
}

// A pod is usually gone for a while before another has its name or address.
func TestLeasesOfARemovedMemberAreLoadOnlyOnTheSameInstance(t *testing.T) {
	t.Parallel()
	for instance, want := range map[string]int{"": 1, "2": 0} {
		synctest.Test(t, func(t *testing.T) {
			list := members("ab")
			r := open(t, list, config{MaxInFlight: 1})
			hung := r.on("a")
			defer hung.Done(upstream.Canceled)
			require.NoError(t, r.Update(list[1:]))
			list[0].Instance = instance
			require.NoError(t, r.Update(list))
			assert.Equal(t, want, r.stat("a").InFlight, "instance %q", instance)
		})
	}
}
