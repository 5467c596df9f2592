package upstream_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func TestMemberThatCannotConnectIsDownAndNoLastResort(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var events eventLog
		r := open(t, members("a"), config{OnEvent: events.add})
		for _, err := range []error{errors.New("late"), errors.New("refused"), errors.New("refused"), upstream.ErrConnecting} {
			r.SetConnection("a", err)
			_, err = r.TryAcquire(rota.NoKey)
			require.ErrorIs(t, err, rota.ErrNoNodes)
		}
		assert.Equal(t, upstream.Down, r.stat("a").State)
		assert.Equal(t, "cannot connect: refused", r.stat("a").Reason)
		assert.False(t, r.Ready())

		r.SetConnection("a", nil)
		r.SetConnection("unknown", errors.New("refused"))
		assert.Equal(t, map[string]int{"a": 3}, r.shares(3))
		synctest.Wait()
		assert.Len(t, events.take(), 3, "one for each cause, and one for the return")
	})
}

func TestConnectingMemberLosesOnlyWorkThatAPeerDoesAsWell(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		withBackup := members("abc")
		withBackup[2].Priority = 1
		for _, list := range [][]upstream.Member[string]{members("ab"), withBackup} {
			r := open(t, list, cfg)
			r.SetConnection("a", upstream.ErrConnecting)
			time.Sleep(time.Second)
			assert.Equal(t, map[string]int{"b": 50}, r.shares(50))

			r.SetConnection("b", upstream.ErrConnecting)
			assert.Zero(t, r.shares(50)["c"], "the backup")
			assert.Equal(t, upstream.Healthy, r.stat("a").State)
		}
	}, upstream.Policies()...)
}

func TestConnectingMemberKeepsItsKeys(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		r := open(t, members("abc"), cfg)
		homes := func() (ids []string) {
			for key := range uint64(50) {
				l := r.acquire(rota.IntKey(key))
				ids = append(ids, l.Node().ID())
				l.Done(upstream.Success)
			}
			return ids
		}
		before := homes()
		r.SetConnection("a", upstream.ErrConnecting)
		time.Sleep(time.Second)
		assert.Equal(t, before, homes())
	}, upstream.Hash, upstream.Consistent, upstream.Rendezvous)
}

func ExampleGroup_SetConnection() {
	group, _ := upstream.New([]upstream.Member[string]{{ID: "a"}}, upstream.Config[string]{})
	defer group.Close()
	group.SetConnection("a", errors.New("the certificate has expired"))
	fmt.Println(group.Stats()[0].State, "-", group.Stats()[0].Reason)
	// Output: down - cannot connect: the certificate has expired
}

func TestDrainingMemberThatCannotConnectKeepsNoSessions(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, s := open(t, members("ab"), config{DrainKeepsSessions: time.Hour}), sessionOn("a", 1)
		require.NoError(t, r.Drain("a"))
		r.SetConnection("a", upstream.ErrConnecting)
		assert.Equal(t, "a", r.visit(s, upstream.Success))

		r.SetConnection("a", errors.New("refused"))
		assert.Equal(t, "b", r.visit(s, upstream.Success))
		began := time.Now()
		require.NoError(t, r.WaitDrained(t.Context(), "a"))
		assert.Zero(t, time.Since(began))
	})
}
