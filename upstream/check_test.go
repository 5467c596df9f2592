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

func TestChecksTakeAMemberDownAndUpByTheirCounts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error)
		g := open(t, members("AB"), config{Check: upstream.Check[string]{Timeout: time.Hour, Probe: func(ctx context.Context, id string) error {
			if id == "B" {
				return nil
			}
			select {
			case err := <-results:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}}})
		after := func(errs ...error) upstream.State {
			for _, err := range errs {
				results <- err
			}
			synctest.Wait()
			return g.stat("A").State
		}
		sick := errors.New("disk full")
		assert.Equal(t, upstream.Healthy, after(sick, sick, nil, sick, sick))
		assert.Equal(t, upstream.Down, after(sick))
		assert.Equal(t, "check failed: disk full", g.stat("A").Reason)
		assert.Equal(t, map[string]int{"B": 10}, g.shares(10))
		assert.Equal(t, upstream.Down, after(nil, sick, nil))
		assert.Equal(t, upstream.Healthy, after(nil))

		g.eject("A", upstream.Failure)
		assert.Equal(t, upstream.Ejected, after(nil), "a passing check does not outweigh failing work")
	})
}

func TestChecksAreBoundedAndTimedOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		g := open(t, members("ABCDEFGH"), config{Check: upstream.Check[string]{Concurrency: 3, Fall: 1, Probe: func(ctx context.Context, _ string) error {
			assert.LessOrEqual(t, running.Add(1), int64(3))
			defer running.Add(-1)
			<-ctx.Done()
			return ctx.Err()
		}}})
		time.Sleep(7 * time.Second)
		assert.Equal(t, upstream.Down, g.stat("H").State)
		assert.Len(t, g.shares(500), 8, "with none left, all are tried anyway")
	})
}

func TestNewMemberIsCheckedAtOnceAndASlowProbeDelaysNoOther(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		checks := map[string]*atomic.Int64{"A": {}, "B": {}}
		g := open(t, members("A"), config{Check: upstream.Check[string]{Interval: time.Minute, Timeout: time.Hour, Probe: func(ctx context.Context, id string) error {
			if checks[id].Add(1); id == "A" {
				<-ctx.Done()
			}
			return nil
		}}})
		time.Sleep(time.Second)
		require.NoError(t, g.Update(members("AB")))
		synctest.Wait()
		assert.EqualValues(t, 1, checks["B"].Load())
		time.Sleep(150 * time.Second)
		assert.EqualValues(t, 3, checks["B"].Load())

		require.NoError(t, g.Update(members("A")))
		time.Sleep(10 * time.Minute)
		assert.EqualValues(t, 3, checks["B"].Load(), "a removed member is not checked")
		assert.EqualValues(t, 1, checks["A"].Load())
	})
}

func TestLastResortIsAnEjectedMemberBeforeOneThatIsDown(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		var broken atomic.Bool
		cfg.Ejection.Base = time.Hour
		cfg.Check.Probe = func(_ context.Context, id string) error {
			if id != "A" && broken.Load() {
				return assert.AnError
			}
			return nil
		}
		g := open(t, members("ABCD"), cfg)
		g.eject("A", upstream.Failure)
		broken.Store(true)
		time.Sleep(10 * time.Second)
		for range 20 {
			assert.Equal(t, "A", g.acquire(rota.NoKey).Value())
		}
	})
}
