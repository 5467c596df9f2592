package upstream_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

// besideOthers returns a group of 40 numbered members and the given ones, from X to Z. The 40 get
// quick work of their own until the test ends.
func besideOthers(t *testing.T, list []member) (whole, given rig) {
	whole = open(t, append(numbered(40), list...), config{})
	others := whole.With(rules{Only: func(m member) bool { return m.ID < "A" }})
	go func(ctx context.Context) {
		for ctx.Err() == nil {
			l, _ := others.TryAcquire(rota.NoKey)
			pause.For(ctx, 5*ms)
			l.Done(upstream.Success)
		}
	}(t.Context())
	return whole, whole.only("XYZ")
}

func withBackup() []member {
	return []member{{ID: "X", Value: "X"}, {ID: "Y", Value: "Y", Priority: 1}}
}

// failAtRandom fails a share of the attempts on some members.
func (r rig) failAtRandom(attempts int, share float64, on func(id string) bool) {
	random := rand.New(rand.NewPCG(1, 2))
	for range attempts {
		l, outcome := r.acquire(rota.NoKey), upstream.Success
		if time.Sleep(5 * ms); on(l.Value()) && random.Float64() < share {
			outcome = upstream.Failure
		}
		l.Done(outcome)
	}
}

func TestMembersThatGetOtherWorkAreNoPeers(t *testing.T) {
	t.Parallel()
	all := func(string) bool { return true }
	for name, trouble := range map[string]func(rig){
		"all are slow":  func(r rig) { r.traffic(100, 20*ms, behaviour{after: 2 * time.Second}, nil) },
		"all fail some": func(r rig) { r.failAtRandom(600, 0.3, all) },
		"all fail":      func(r rig) { r.failAtRandom(600, 1, all) },
		"all fail, under overlapping rules": func(r rig) {
			r.only("YZ").failAtRandom(100, 1, all)
			r.only("XY").failAtRandom(100, 1, all)
		},
		"all are slow while the list changes": func(r rig) {
			list := r.Members()
			for i := range 10 {
				defer r.acquire(rota.NoKey).Done(upstream.Success)
				defer r.acquire(rota.NoKey).Done(upstream.Success)
				list[0].Weight = 2 + i
				require.NoError(r.t, r.Update(list))
				time.Sleep(300 * ms)
			}
		},
		"all turn slow": func(r rig) {
			r.traffic(50, 10*ms, quick, nil)
			r.traffic(100, 10*ms, behaviour{after: time.Second}, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, r := besideOthers(t, members("XYZ"))
				trouble(r)
				assert.Zero(t, r.ejections())
			})
		})
	}
}

func TestFaultyMemberIsFoundAmongThoseThatShareItsWork(t *testing.T) {
	t.Parallel()
	isX := func(id string) bool { return id == "X" }
	for name, fault := range map[string]func(rig){
		"fails":      func(r rig) { r.failAtRandom(100, 1, isX) },
		"fails some": func(r rig) { r.failAtRandom(600, 0.4, isX) },
		"hangs": func(r rig) {
			r.traffic(100, 10*ms, quick, map[string]behaviour{"X": {3 * time.Second, upstream.Canceled}})
		},
	} {
		for beside, list := range map[string][]member{"peers": members("XYZ"), "a backup": withBackup(), "nobody": members("X")} {
			t.Run(name+" beside "+beside, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					_, r := besideOthers(t, list)
					r.traffic(20, 10*ms, quick, nil)
					fault(r)
					assert.NotZero(t, r.stat("X").Ejections)
					assert.Equal(t, r.stat("X").Ejections, r.ejections())
				})
			})
		}
	}
}

func TestWorkForAnyMemberMakesThemAllPeers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		whole, r := besideOthers(t, members("XY"))
		r.traffic(20, 10*ms, quick, nil)
		whole.failAtRandom(600, 1, func(id string) bool { return id >= "A" })
		assert.NotZero(t, r.stat("X").Ejections)
		assert.NotZero(t, r.stat("Y").Ejections)
	})
}

func TestHangIsFoundWhileItHoldsEveryCallerOfItsPeers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, r := besideOthers(t, members("XY"))
		var rescued <-chan time.Duration
		for range 4 {
			rescued = r.rescueTime(r.on("X"))
			r.traffic(1, 10*ms, quick, nil)
		}
		assert.InDelta(t, 450*ms, <-rescued, float64(100*ms))
	})
}

// In a large set, a member that was last seen to work is always among the few that are compared.
func TestLargeSetIsNotComparedWithAWorkingMemberOfAnother(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, append(numbered(20), members("XY")...), config{})
		large := r.with(rules{Only: func(m member) bool { return m.ID < "A" }})
		r.only("XY").eject("X", upstream.Failure)
		for range 400 {
			r.only("XY").failAtRandom(1, 1, func(id string) bool { return id == "X" })
			large.failAtRandom(1, 1, func(string) bool { return true })
		}
		assert.Equal(t, r.stat("X").Ejections, r.ejections())
	})
}

func TestMemberWhosePeersAreIdleIsComparedWithTheGroup(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]behaviour{"fails": {5 * ms, upstream.Failure}, "hangs": {3 * time.Second, upstream.Canceled}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, r := besideOthers(t, members("XY"))
				for i := range 20 {
					r.session(sessionOn("X", i)).Done(upstream.Success)
					time.Sleep(100 * ms)
				}
				for i := 0; r.stat("X").Ejections == 0; i++ {
					require.Less(t, i, 10, "X was not ejected")
					l := r.session(sessionOn("X", i))
					time.AfterFunc(fault.after, func() { l.Done(fault.outcome) })
					time.Sleep(100 * ms)
				}
				time.Sleep(fault.after)
			})
		})
	}
}

func TestSessionIsServedIfOnlyAllowsItsMemberJustAfterItAllowedNone(t *testing.T) {
	t.Parallel()
	calls := 0
	r := open(t, members("AB"), config{}).with(rules{Only: func(member) bool { calls++; return calls > 2 }})
	l := r.session(sessionOn("A", 1))
	assert.Equal(t, "A", l.Value())
	l.Done(upstream.Success)
}
