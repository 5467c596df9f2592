// Package monitor turns the outcomes of attempts, the results of checks and the passing of time
// into changes of the members' states, and brings the group's other parts in line with those.
// The rules themselves are in package health.
package monitor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/roster"
	"github.com/rota/rota/upstream/internal/route"
	"github.com/rota/rota/upstream/internal/shed"
)

// Config holds a monitor's settings, with the defaults filled in.
type Config struct {
	Health             health.Config
	Silence            time.Duration
	DrainKeepsSessions time.Duration
	Checks             bool // there are active checks
}

// Parts are the rest of a group.
type Parts struct {
	Clock   *load.Clock
	Latency *load.GroupLatency
	Gate    *admission.Gate[*member.Node]
	Shedder *shed.Shedder
	Router  *route.Router
	Roster  *roster.Roster
	Budgets *attempt.Budgets

	// OnChange hears of each change of state, in order. It runs under the monitor's lock.
	OnChange func(n *member.Node, from, to health.State, reason string)
}

// A Monitor is safe for concurrent use. A success of a healthy member takes no lock.
type Monitor struct {
	Parts
	cfg      atomic.Pointer[Config] // written under mu
	overload overloadWatch
	wake     chan struct{} // for Run

	watchlist    member.Watchlist
	wakeWatch    chan struct{}
	reconfigured chan struct{} // for the watch too

	mu       sync.Mutex // guards the rest, and orders the transitions
	tracker  health.Tracker
	byNode   map[*member.Node]*record // of the listed members
	byHealth map[*health.Member]*record
	keeping  map[*member.Node]bool // those that keep sessions for a time
	keys     failedKeys
	sampler  sampler
}

// A record is what the monitor keeps about a listed member. It is guarded by Monitor.mu.
type record struct {
	node     *member.Node
	health   *health.Member
	recent   recentResults
	breaks   oldBreaks
	replaced bool // the events of its ID are now another node's
}

// New returns a monitor with no members. Call Run and WatchForHangs.
func New(cfg Config, parts Parts) *Monitor {
	m := &Monitor{
		Parts: parts, wake: make(chan struct{}, 1), wakeWatch: make(chan struct{}, 1), reconfigured: make(chan struct{}, 1),
		byNode: map[*member.Node]*record{}, byHealth: map[*health.Member]*record{}, keeping: map[*member.Node]bool{},
	}
	m.tracker = health.New(cfg.Health, m.somePeers)
	m.cfg.Store(&cfg)
	return m
}

func (m *Monitor) config() *Config { return m.cfg.Load() }

// Configure replaces the settings. What is known of each member stays, unless they make it void.
func (m *Monitor) Configure(cfg Config) {
	m.report(func(now time.Duration) {
		was := m.cfg.Swap(&cfg)
		m.tracker.Configure(cfg.Health, now)
		for n, r := range m.byNode {
			noResultYet := !n.PassedCheck.Load() && !r.health.FailsChecks()
			if was.Checks && !cfg.Checks || was.Health.Required != cfg.Health.Required && noResultYet {
				n.PassedCheck.Store(false)
				m.tracker.ForgetChecks(r.health)
			}
		}
	})
	pause.Wake(m.reconfigured)
}

// Run ends ejections and kept sessions, serves the waiters and rebuilds the view, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var ejectionEnds, sessionsEnd <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-ejectionEnds:
		case <-sessionsEnd:
		}
		began := m.Clock.Now()
		m.locked(func(now time.Duration) {
			if next := m.tracker.Advance(now); next != 0 {
				ejectionEnds = time.After(next - now)
			}
			if next := m.expireSessions(now); next != 0 {
				sessionsEnd = time.After(next - now)
			}
		})
		m.Gate.Serve()
		m.Router.Refresh()
		// Changes come in bursts. A rest of three times the work folds them into one
		// rebuild, and keeps this goroutine under a quarter of a core.
		if !m.Router.Cheap() {
			pause.For(ctx, min(max(3*(m.Clock.Now()-began), 10*time.Millisecond), time.Second))
		}
	}
}

// Wake makes Run serve the waiters and refresh the view. It may be called under any lock.
func (m *Monitor) Wake() { pause.Wake(m.wake) }

// Inspect calls f while no state can change.
func (m *Monitor) Inspect(f func()) { m.locked(func(time.Duration) { f() }) }

// locked calls f under m.mu, and publishes the transitions that follow.
func (m *Monitor) locked(f func(now time.Duration)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.Clock.Now()
	f(now)
	for _, transition := range m.tracker.Transitions() {
		m.publish(transition, now)
		// A member that is being probed is not back yet, so the watch goes on.
		if transition.To.State != health.Probing {
			m.overload.update(m.tracker.AnyEjected(), m.Latency.Average())
		}
	}
}

// report gives the tracker evidence. If that changes who is fit, a small view is
// rebuilt at once, which keeps its rotation exact. A large one is left to Run.
func (m *Monitor) report(f func(now time.Duration)) {
	m.locked(f)
	m.Router.RefreshIfCheap()
}

// reportOn is report for evidence about n. It does nothing if n is not listed.
func (m *Monitor) reportOn(n *member.Node, f func(r *record, now time.Duration)) {
	m.report(func(now time.Duration) {
		if r := m.byNode[n]; r != nil {
			f(r, now)
		}
	})
}

// publish needs m.mu.
func (m *Monitor) publish(t health.Transition, now time.Duration) {
	r := m.byHealth[t.Member]
	n, from, to := r.node, t.From, t.To.State
	if to.Fit() && !from.Fit() {
		n.Meter.Reset()
		r.recent = recentResults{}
		n.Divert(0)
		m.Gate.Restart(&n.Room)
	}
	if from == health.Healthy && to == health.Ejected {
		m.sampler = sampler{} // the next member to fail needs a sample of its own
	}
	// An ejection is undone, from Ejected straight to Healthy, only when the member's
	// capacity is needed now.
	if to == health.Healthy && from != health.Removed && from != health.Ejected && !n.Status().Pending {
		m.Router.StartWarming(n, now)
	}
	m.updateSessions(r, t, now)
	n.Counts.Ejections.Store(r.health.Ejections())
	m.Router.SetStatus(n, &t.To)
	m.Gate.MembersChanged()
	if to == health.Removed {
		delete(m.byHealth, t.Member)
		delete(m.byNode, n)
	}
	if !r.replaced {
		m.OnChange(n, from, to, n.Reason(&t.To))
	}
	m.Wake()
}
