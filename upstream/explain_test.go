package upstream_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

var errCertificate = errors.New("bad certificate")

func TestOnlyAnErrorThatCountsAgainstTheMemberIsKept(t *testing.T) {
	t.Parallel()
	for outcome, kept := range map[upstream.Outcome]bool{
		upstream.Failure: true, upstream.Unreachable: true, upstream.Busy: true, upstream.Success: false, upstream.Canceled: false,
	} {
		work := func(context.Context, string) (upstream.Outcome, error) { return outcome, errCertificate }
		for name, attempt := range map[string]func(rig){
			"lease": func(g rig) {
				l := g.acquire(rota.NoKey)
				l.SetError(errCertificate)
				l.Done(outcome)
			},
			"Do":   func(g rig) { _ = g.Do(context.Background(), rota.NoKey, work) },
			"Hold": func(g rig) { _, _ = g.Hold(context.Background(), rota.NoKey, work) },
		} {
			synctest.Test(t, func(t *testing.T) {
				g, began := open(t, members("A"), config{}), time.Now()
				attempt(g)
				time.Sleep(time.Second)
				g.shares(3)
				if s := g.stat("A"); kept {
					assert.Equal(t, "bad certificate", s.LastError, "%s, %v", name, outcome)
					assert.Equal(t, began, s.LastErrorAt)
				} else {
					assert.Empty(t, s.LastError, "%s, %v", name, outcome)
					assert.Zero(t, s.LastErrorAt)
				}
			})
		}
	}
}

func TestAnErrorStaysWithItsOwnLease(t *testing.T) {
	t.Parallel()
	g := open(t, members("A"), config{Ejection: upstream.Ejection{Disabled: true}})
	for range 20 { // slots are reused, though not every time
		first := g.acquire(rota.NoKey)
		first.SetError(errCertificate)
		first.Done(upstream.Success)
		second := g.acquire(rota.NoKey)
		first.SetError(errCertificate)
		second.Done(upstream.Failure)
	}
	lease{}.SetError(errCertificate)
	assert.Empty(t, g.stat("A").LastError)
}

func TestARetryThatWaitsKeepsItsError(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{MaxInFlight: 1})
		a := g.on("A")
		defer g.on("B").Done(upstream.Success)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		a.SetError(errCertificate)
		a, err := a.Retry(ctx, upstream.Failure)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		a.Done(upstream.Canceled)
		assert.Equal(t, "bad certificate", g.stat("A").LastError)
	})
}

func TestAnAttemptThatFailsBesideItsHedgeKeepsItsError(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("AB"), config{Hedge: upstream.Hedge{Ratio: 1}})
		g.traffic(500, ms, behaviour{after: ms}, nil)
		started := make(chan string, 2)
		require.NoError(t, g.Do(t.Context(), rota.NoKey, func(_ context.Context, id string) (upstream.Outcome, error) {
			started <- id
			first := len(started) == 1
			if time.Sleep(time.Second); first {
				return upstream.Failure, errCertificate
			}
			return upstream.Success, nil
		}))
		require.EqualValues(t, 1, g.Totals().Hedges+g.Totals().Rescues)
		assert.Equal(t, "bad certificate", g.stat(<-started).LastError)
	})
}

func TestALastErrorIsOneShortLine(t *testing.T) {
	t.Parallel()
	g := open(t, members("A"), config{})
	for err, want := range map[error]string{
		errors.New("a\r\nb\x1b[0m\u202e\xff"):   "a  b [0m \uFFFD",
		errors.New(strings.Repeat("é", 10_000)): strings.Repeat("é", 148) + "…",
		(*net.DNSConfigError)(nil):              "<nil>",
	} {
		l := g.acquire(rota.NoKey)
		l.SetError(err)
		l.Done(upstream.Failure)
		assert.Equal(t, want, g.stat("A").LastError)
	}
}

func TestAFailedCheckIsALastError(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("A"), config{Check: upstream.Check[string]{Probe: func(context.Context, string) error { return errCertificate }}})
		synctest.Wait()
		assert.Equal(t, "bad certificate", g.stat("A").LastError)
	})
}

func TestLogEventsWarnsOfAnEjectionWithItsCause(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	list := members("AB")
	list[0].Name = "api-0"
	g := open(t, list, config{OnEvent: upstream.LogEvents(slog.New(slog.NewTextHandler(&log, nil)))})
	for range 40 {
		require.NoError(t, g.Do(t.Context(), rota.NoKey, func(_ context.Context, id string) (upstream.Outcome, error) {
			if id == "A" {
				return upstream.Unreachable, errCertificate
			}
			return upstream.Success, nil
		}))
	}
	require.NoError(t, g.Drain("A"))
	require.NoError(t, g.Close()) // which delivers the events
	assert.Regexp(t, `level=WARN msg="backend ejected" backend=A reason=".+" name=api-0 last_error="bad certificate" last_error_at=\d`, log.String())
	assert.Regexp(t, `level=INFO msg="backend draining" backend=A reason=".+" name=api-0\n`, log.String())
}

func TestStatsSayWhyAHealthyMemberIsIdle(t *testing.T) {
	t.Parallel()
	g := open(t, []member{
		{ID: "A", Value: "A", Zone: "here", Name: "api-0", MaxInFlight: 1},
		{ID: "B", Value: "B", Zone: "there"},
		{ID: "C", Value: "C", Zone: "here", Priority: 1},
		{ID: "D", Value: "D", Zone: "there", Priority: 1},
	}, config{Zone: "here"})
	idle := func() (reasons []string) {
		for _, s := range g.Stats() {
			reasons = append(reasons, s.Idle)
		}
		return reasons
	}
	assert.Equal(t, []string{"api-0", "here"}, []string{g.stat("A").Name, g.stat("A").Zone})
	assert.Equal(t, []string{"", "other-zone", "backup", "backup"}, idle())
	assert.Equal(t, map[string]int{"A": 50}, g.shares(50))

	l := g.on("A")
	assert.Equal(t, "full", idle()[0])
	l.Done(upstream.Success)

	require.NoError(t, g.Drain("A"))
	assert.Equal(t, []string{"", "", "backup", "backup"}, idle())
	require.NoError(t, g.Drain("B"))
	assert.Equal(t, []string{"", "", "", "other-zone"}, idle())
	assert.Equal(t, map[string]int{"C": 50}, g.shares(50))
}

func TestListStatsTellAnOldListFromAStaleOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, began := open(t, nil, config{}), time.Now()
		assert.Zero(t, g.ListStats())
		require.NoError(t, g.Update(members("A")))
		time.Sleep(time.Minute)
		require.Error(t, g.Update(members("AA")))
		require.NoError(t, g.Drain("A"))
		assert.Equal(t, upstream.ListStats{UpdatedAt: began}, g.ListStats())

		g.SetListError(errors.New("first"))
		time.Sleep(time.Minute)
		g.SetListError(errors.New("second"))
		assert.Equal(t, upstream.ListStats{UpdatedAt: began, StaleSince: began.Add(time.Minute), Error: "second"}, g.ListStats())

		require.NoError(t, g.Update(members("A")))
		g.SetListError(nil)
		assert.Equal(t, upstream.ListStats{UpdatedAt: time.Now()}, g.ListStats())
	})
}

func TestAbandonedCountsOnlyLeasesThatWereOwedAnAnswer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := open(t, members("a"), config{})
		for _, before := range []func(upstream.Lease[string]){upstream.Lease[string].Exempt, upstream.Lease[string].Responded} {
			l := r.acquire(rota.NoKey)
			before(l)
			l.Done(upstream.Canceled)
		}
		r.acquire(rota.NoKey).Done(upstream.Failure)
		assert.Zero(t, r.stat("a").Abandoned)

		for range 20 {
			r.acquire(rota.NoKey).Done(upstream.Canceled)
		}
		assert.EqualValues(t, 20, r.stat("a").Abandoned)
	})
}
