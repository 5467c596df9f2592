package upstream_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

type brokenPicker struct {
	rota.Atomic[*node]
	err error
}

func (p *brokenPicker) Pick(rota.Key) (*node, error) { return nil, p.err }

func TestOwnPickersErrorReachesTheCaller(t *testing.T) {
	t.Parallel()
	picker := &brokenPicker{err: errors.New("no shard for that key")}
	g := open(t, members("A"), config{NewPicker: func() rota.Picker[*node] { return picker }})
	_, err := g.TryAcquire(rota.NoKey)
	require.ErrorIs(t, err, picker.err)

	picker.err = rota.ErrNoNodes
	assert.Equal(t, "A", g.acquire(rota.NoKey).Value())
}

// wrapped hides what a picker is.
type wrapped struct{ rota.Picker[*node] }

func TestFewKeysDoNotHideABrokenMemberFromAPickerThatIgnoresThem(t *testing.T) {
	t.Parallel()
	for _, keys := range []uint64{1, 3, 4, 8} {
		for _, hangs := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				g := open(t, members("ABCD"), config{NewPicker: func() rota.Picker[*node] { return wrapped{rota.NewAtomic[*node](nil)} }})
				for i := range uint64(60) {
					time.Sleep(20 * ms)
					if l := g.acquire(rota.IntKey(i % keys)); l.Value() != "A" {
						l.Done(upstream.Success)
					} else if !hangs {
						l.Done(upstream.Failure)
					}
				}
				assert.Equal(t, upstream.Ejected, g.stat("A").State, "%d keys; hangs: %v", keys, hangs)
			})
		}
	}
}

func TestOneBadKeyEjectsNobodyUnderAnOwnPickerThatFollowsKeys(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{NewPicker: func() rota.Picker[*node] { return wrapped{rota.NewHash[*node](nil)} }})
		for i := range uint64(500) {
			time.Sleep(ms)
			g.acquire(rota.IntKey(i)).Done(upstream.Success) // the first time, the bad key too
			g.acquire(rota.IntKey(0)).Done(upstream.Failure)
		}
		assert.Zero(t, g.ejections())
	})
}

func TestOverflowDoesNotMakeABadKeyCount(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{MaxInFlight: 1, NewPicker: func() rota.Picker[*node] { return rota.NewHash[*node](nil) }})
		atHome := g.acquire(rota.IntKey(0))
		g.acquire(rota.IntKey(0)).Done(upstream.Success)
		atHome.Done(upstream.Canceled)
		for i := range uint64(100) {
			time.Sleep(ms)
			g.acquire(rota.IntKey(0)).Done(upstream.Failure)
			g.acquire(rota.IntKey(i + 1)).Done(upstream.Success)
		}
		assert.Zero(t, g.ejections())
	})
}

func TestOnePickerForEveryPriorityStillServesThePrimaries(t *testing.T) {
	t.Parallel()
	picker := rota.NewAtomic[*node](nil)
	list := members("ABYZ")
	list[2].Priority, list[3].Priority = 1, 1
	g := open(t, list, config{NewPicker: func() rota.Picker[*node] { return &wrapped{picker} }})
	for _, size := range []int{4, 3, 2, 4} {
		require.NoError(t, g.Update(list[:size]))
		assert.Equal(t, map[string]int{"A": 50, "B": 50}, g.shares(100), "only the picker is this exact")
	}
	require.NoError(t, g.Update(list[2:]))
	assert.Equal(t, map[string]int{"Y": 50, "Z": 50}, g.shares(100))
}
