package attempt

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/budget"
	"github.com/rota/rota/upstream/internal/load"
)

// A Kind is a kind of extra attempt.
type Kind int

// The kinds. Retries and rescues share a budget, and hedges have their own.
const (
	Retry Kind = iota
	Rescue
	Hedge
)

const (
	// The automatic delay aims at this part of the budget. The rest is for bursts, so
	// that the budget is seldom spent when a really slow attempt needs it.
	hedgeAim = 0.8
	// Below this, a delay would measure the scheduler and not the member.
	leastHedgeDelay = time.Millisecond
)

// Config has the fields of upstream.Budget and upstream.Hedge.
type Config struct {
	RetryRatio, RetriesPerSecond float64
	HedgeRatio                   float64
	HedgeDelay                   time.Duration
}

// Budgets decide whether a group can afford an extra attempt, and when a hedge is due.
type Budgets struct {
	cfg             atomic.Pointer[Config]
	traffic         budget.Traffic
	retries, hedges budget.Budget
	latency         load.Quantile

	made    [Hedge + 1]atomic.Uint64
	refused atomic.Uint64
}

// NewBudgets returns budgets with nothing spent.
func NewBudgets(cfg Config) *Budgets {
	b := new(Budgets)
	b.Configure(cfg)
	return b
}

// Configure replaces the settings, and keeps what has been spent.
func (b *Budgets) Configure(cfg Config) {
	b.retries.Set(cfg.RetryRatio, cfg.RetriesPerSecond)
	b.hedges.Set(cfg.HedgeRatio, 0)
	b.traffic.Exact.Store(cfg.HedgeRatio != 0)
	b.cfg.Store(&cfg)
}

// Count counts an attempt. The number must rise by one with each attempt on the same member.
func (b *Budgets) Count(number uint64, first bool, now time.Duration) {
	if b.traffic.Attempt(number, now); !first {
		b.traffic.Extra(now)
	}
}

func (b *Budgets) of(kind Kind) *budget.Budget {
	if kind == Hedge {
		return &b.hedges
	}
	return &b.retries
}

// Spend pays for an extra attempt, and reports whether its budget allowed that.
func (b *Budgets) Spend(kind Kind, now time.Duration) bool {
	allowed := b.of(kind).Spend(&b.traffic, now)
	if !allowed {
		b.refused.Add(1)
	}
	return allowed
}

// Refund undoes the Spend that was made at the given time.
func (b *Budgets) Refund(kind Kind, spentAt time.Duration) { b.of(kind).Refund(spentAt) }

// Made counts an extra attempt that has its lease.
func (b *Budgets) Made(kind Kind) { b.made[kind].Add(1) }

// Totals returns how many extra attempts were made, and how many a budget refused.
func (b *Budgets) Totals() (retries, rescues, hedges, refused uint64) {
	return b.made[Retry].Load(), b.made[Rescue].Load(), b.made[Hedge].Load(), b.refused.Load()
}

// Sample records how long an attempt waited for its answer.
func (b *Budgets) Sample(latency time.Duration) {
	if cfg := b.cfg.Load(); cfg.HedgeRatio != 0 && cfg.HedgeDelay == 0 {
		b.latency.Add(latency, hedgeAim*cfg.HedgeRatio)
	}
}

// HedgeDelay returns 0 if hedging is off, or the latency is not known yet.
func (b *Budgets) HedgeDelay() time.Duration {
	switch cfg, measured := b.cfg.Load(), b.latency.Get(); {
	case cfg.HedgeRatio == 0:
		return 0
	case measured == 0 || cfg.HedgeDelay != 0:
		return cfg.HedgeDelay
	default:
		return max(measured, leastHedgeDelay)
	}
}
