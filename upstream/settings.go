package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/healthcheck"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/monitor"
	"github.com/rota/rota/upstream/internal/route"
)

// settings are a valid Config, sorted by the part that each is for. They are immutable.
type settings struct {
	maxInFlight, maxQueue, maxAttempts int
	retryFor                           time.Duration
	loadBound                          float64
	shed                               bool
	onEvent                            func(Event)

	route   route.Config
	monitor monitor.Config
	budgets attempt.Config
	checks  healthcheck.Config
}

func (c Config[T]) settings() (settings, error) {
	c, err := c.resolve()
	if err != nil {
		return settings{}, err
	}
	e, k := c.Ejection, c.Check
	s := settings{
		maxInFlight: c.MaxInFlight, maxQueue: c.MaxQueue, maxAttempts: c.MaxAttempts, retryFor: c.RetryFor,
		loadBound: c.LoadBound, shed: c.Shed, onEvent: c.OnEvent,

		route:   route.Config{Policy: c.policy(), Zone: c.Zone, SlowStart: c.SlowStart, ChecksRequired: k.Required},
		budgets: attempt.Config{RetryRatio: c.Budget.Ratio, RetriesPerSecond: c.Budget.PerSecond, HedgeRatio: c.Hedge.Ratio, HedgeDelay: c.Hedge.Delay},
		checks:  healthcheck.Config{Interval: k.Interval, Timeout: k.Timeout, Concurrency: k.Concurrency},
		monitor: monitor.Config{Silence: e.Silence, DrainKeepsSessions: c.DrainKeepsSessions, Checks: k.Probe != nil, Health: health.Config{
			Disabled: e.Disabled, Failures: e.Failures, FailureRate: e.FailureRate, Base: e.Base, Max: e.Max,
			Fall: k.Fall, Rise: k.Rise, Required: k.Required, Random: rand.Float64,
		}},
	}
	if !e.Disabled {
		s.route.Silence = e.Silence
	}
	if k.Probe != nil {
		s.checks.Probe = func(ctx context.Context, n *member.Node) error { return k.Probe(ctx, memberOf[T](n.Listing()).Value) }
	}
	return s, nil
}

// resolve fills in the defaults and checks the result.
func (c Config[T]) resolve() (Config[T], error) {
	c.Policy = cmp.Or(c.Policy, Weighted)
	b, e, k := &c.Budget, &c.Ejection, &c.Check
	err := errors.Join(
		c.Policy.validate(),
		setDefault("MaxInFlight", &c.MaxInFlight, 0),
		setDefault("MaxQueue", &c.MaxQueue, 0),
		setDefault("MaxAttempts", &c.MaxAttempts, 3),
		setDefault("RetryFor", &c.RetryFor, 0),
		setDefault("SlowStart", &c.SlowStart, 0),
		setDefault("DrainKeepsSessions", &c.DrainKeepsSessions, 0),
		setDefault("Budget.Ratio", &b.Ratio, 0.2),
		setDefault("Budget.PerSecond", &b.PerSecond, 10),
		setDefault("Hedge.Ratio", &c.Hedge.Ratio, 0),
		setDefault("Hedge.Delay", &c.Hedge.Delay, 0),
		setDefault("Ejection.Failures", &e.Failures, 0),
		setDefault("Ejection.FailureRate", &e.FailureRate, 0),
		setDefault("Ejection.Silence", &e.Silence, 200*time.Millisecond),
		setDefault("Ejection.Max", &e.Max, max(300*time.Second, e.Base)),
		setDefault("Ejection.Base", &e.Base, min(5*time.Second, e.Max)),
		setDefault("Check.Interval", &k.Interval, 2*time.Second),
		setDefault("Check.Timeout", &k.Timeout, k.Interval),
		setDefault("Check.Fall", &k.Fall, 3),
		setDefault("Check.Rise", &k.Rise, 2),
		setDefault("Check.Concurrency", &k.Concurrency, 32),
	)
	if c.NewPicker != nil {
		c.Policy = custom
	}
	switch {
	case err != nil:
	case k.Required && k.Probe == nil:
		err = errors.New("upstream: Check.Required needs a check to run")
	case e.FailureRate > 1:
		err = fmt.Errorf("upstream: Ejection.FailureRate is %v, must be at most 1", e.FailureRate)
	case c.Hedge.Ratio > 1:
		err = fmt.Errorf("upstream: Hedge.Ratio is %v, must be at most 1", c.Hedge.Ratio)
	case e.Base > e.Max:
		err = fmt.Errorf("upstream: Ejection.Base is %v, must be at most Ejection.Max, %v", e.Base, e.Max)
	case c.LoadBound != 0 && c.Policy != Consistent && c.Policy != Rendezvous:
		err = fmt.Errorf("upstream: LoadBound needs policy %q or %q, not %q", Consistent, Rendezvous, c.Policy)
	case c.LoadBound != 0 && !(c.LoadBound >= 1):
		err = fmt.Errorf("upstream: LoadBound is %v, must be 0 or at least 1", c.LoadBound)
	}
	return c, err
}

func setDefault[N int | float64 | time.Duration](name string, field *N, value N) error {
	if cmp.Less(*field, 0) { // as NaN is
		return fmt.Errorf("upstream: %s is %v, must be 0 or more", name, *field)
	}
	*field = cmp.Or(*field, value)
	return nil
}
