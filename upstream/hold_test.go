package upstream_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// inTurn makes each member the backup of the one before.
func inTurn(letters string) []member {
	list := members(letters)
	for i := range list {
		list[i].Priority = i
	}
	return list
}

func TestHoldKeepsOnlyALeaseThatOpenedSomething(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		outcome         upstream.Outcome // of A; B opens
		err, want       error
		held            string
		failures, picks uint64
	}{
		"success":          {upstream.Success, nil, nil, "A", 0, 1},
		"not found":        {upstream.Success, assert.AnError, assert.AnError, "", 0, 1},
		"unreachable":      {upstream.Unreachable, assert.AnError, nil, "B", 1, 2},
		"failure":          {upstream.Failure, assert.AnError, nil, "B", 1, 2},
		"final failure":    {upstream.Failure, upstream.Final(assert.AnError), assert.AnError, "", 1, 1},
		"canceled, no err": {upstream.Canceled, nil, context.Canceled, "", 0, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, inTurn("AB"), config{Hedge: upstream.Hedge{Ratio: 1, Delay: ms}})
			l, err := g.Hold(t.Context(), rota.NoKey, func(_ context.Context, id string) (upstream.Outcome, error) {
				if time.Sleep(10 * ms); id == "A" {
					return c.outcome, c.err
				}
				return upstream.Success, nil
			})
			assert.Equal(t, c.want, err, name)
			assert.Equal(t, c.held, l.Value(), name)
			assert.Equal(t, len(c.held), g.inFlight(), name)
			assert.Equal(t, []uint64{c.failures, c.picks}, []uint64{g.stat("A").Failures, g.stat("A").Picks + g.stat("B").Picks}, name)
			if c.held != "" {
				assert.Equal(t, 10*ms, g.stat(c.held).Latency, "it has responded")
			}
			l.Done(upstream.Success)
		})
	}
}

func TestHoldLeaksNoLeaseInAPanic(t *testing.T) {
	t.Parallel()
	g := open(t, members("A"), config{})
	assert.Panics(t, func() {
		_, _ = g.Hold(t.Context(), rota.NoKey, func(context.Context, string) (upstream.Outcome, error) { panic("bug") })
	})
	assert.Zero(t, g.inFlight())
}

func TestRequiredCheckRulesMembersOut(t *testing.T) {
	t.Parallel()
	for _, maxInFlight := range []int{0, 4} {
		synctest.Test(t, func(t *testing.T) {
			var primary atomic.Value
			primary.Store("C")
			errStandby := errors.New("it is a standby")
			g := open(t, members("ABC"), config{MaxInFlight: maxInFlight, Check: upstream.Check[string]{
				Required: true, Fall: 1, Probe: func(_ context.Context, id string) error {
					if time.Sleep(time.Duration(id[0]-'A'+1) * 10 * ms); id != primary.Load() {
						return errStandby
					}
					return nil
				},
			}})
			_, err := g.TryAcquire(rota.NoKey)
			require.ErrorIs(t, err, upstream.ErrFull)
			assert.False(t, g.Ready())
			began := time.Now()
			l, err := g.Acquire(t.Context(), rota.NoKey)
			require.NoError(t, err)
			assert.Equal(t, "C", l.Value())
			assert.Equal(t, 30*ms, time.Since(began), "one pass is enough")
			_, err = l.Retry(t.Context(), upstream.Unreachable)
			require.ErrorIs(t, err, upstream.ErrNoRetry, "a member that is down is no last resort")
			l.Done(upstream.Success)

			require.NoError(t, g.Update(members("ABCD")))
			assert.Equal(t, map[string]int{"C": 20}, g.shares(20))

			primary.Store("")
			time.Sleep(3 * time.Second)
			require.NoError(t, g.Update(members("ABCDE")))
			_, err = g.Acquire(t.Context(), rota.NoKey) // it waits for E, in vain
			assert.ErrorIs(t, err, rota.ErrNoNodes)
			assert.ErrorIs(t, err, errStandby)
			assert.ErrorContains(t, err, `"E"`)
			time.Sleep(time.Second)
			require.NoError(t, g.Update(nil))
			time.Sleep(time.Second)
		})
	}
	_, err := upstream.New(nil, config{Check: upstream.Check[string]{Required: true}})
	assert.ErrorContains(t, err, "Required needs a check")
}

func TestRetryDoesNotWaitForAFirstCheck(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Check: upstream.Check[string]{Required: true, Probe: func(ctx context.Context, id string) error {
			if id == "B" {
				<-ctx.Done()
			}
			return ctx.Err()
		}}})
		began := time.Now()
		require.ErrorIs(t, g.Do(t.Context(), rota.NoKey, func(context.Context, string) (upstream.Outcome, error) {
			return upstream.Failure, assert.AnError
		}), assert.AnError)
		assert.Zero(t, time.Since(began))
	})
}
