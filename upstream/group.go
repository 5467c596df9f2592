package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/healthcheck"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/monitor"
	"github.com/rota/rota/upstream/internal/roster"
	"github.com/rota/rota/upstream/internal/route"
	"github.com/rota/rota/upstream/internal/shed"
)

var (
	// ErrFull means that no fit member has room under MaxInFlight, and the
	// caller may not wait.
	ErrFull = errors.New("upstream: every member is full")
	// ErrShed means that [Config.Shed] refused the work. It wraps ErrFull, and comes with no wait.
	ErrShed error = fullError("upstream: work is being shed under overload")
	// ErrNoRetry is wrapped with the reason: no attempts, budget or members left.
	ErrNoRetry = errors.New("upstream: no retry")
	// ErrClosed is returned by a Group after Close.
	ErrClosed = errors.New("upstream: the group is closed")
)

// A fullError is an ErrFull with a text of its own.
type fullError string

func (e fullError) Error() string { return string(e) }
func (fullError) Unwrap() error   { return ErrFull }

// errPending makes a caller wait as it would for room.
var errPending = fmt.Errorf("%w, or has its first check pending", ErrFull)

// A Group leases out the members that are fit to serve. It is safe for concurrent
// use, and while members are healthy a lease takes no lock and allocates nothing.
// Make one with [New], and close it when done.
type Group[T any] struct {
	*core
	wider *Group[T] // nil unless it came from With
	rules Rules[T]
}

// core is a group without the type of its values, which it only carries.
type core struct {
	// Each part owns its state and its lock, and none points back to the group.
	// Locks are taken in this order: updating, the gate's queue, the monitor's, any other.

	cfg     atomic.Pointer[settings] // written under updating
	slots   sync.Pool                // of *slot
	router  *route.Router
	monitor *monitor.Monitor
	budgets *attempt.Budgets
	shedder *shed.Shedder
	roster  *roster.Roster
	checker *healthcheck.Checker
	gate    admission.Gate[*member.Node]
	clock   load.Clock
	latency load.GroupLatency
	events  eventQueue
	list    listRecord

	guard        atomic.Value          // see GuardReconfigure; its type has that of the values
	checkFailure atomic.Pointer[error] // the latest of a required check, as the error for Acquire

	updating sync.Mutex    // lets one change of the roster run at a time
	revision atomic.Uint64 // counts those changes

	ctx        context.Context // ends with Close
	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

// New returns a group of the given members, which may be none. It refuses the
// same lists as [Group.Update].
func New[T any](members []Member[T], cfg Config[T]) (*Group[T], error) {
	s, err := cfg.settings()
	if err != nil {
		return nil, err
	}
	g := &Group[T]{core: newCore(s, func(n *member.Node) any { return &Node[T]{n} })}
	if err := g.Update(members); err != nil {
		return nil, err
	}
	if len(members) == 0 {
		g.list.setUpdatedAt(time.Time{}) // its first list is still to come
	}
	g.start()
	return g, nil
}

func newCore(cfg settings, public func(*member.Node) any) *core {
	g := &core{roster: roster.New(public), budgets: attempt.NewBudgets(cfg.budgets)}
	g.slots.New = func() any { return &slot{group: g} }
	g.clock.Start()
	g.gate.Init(admission.Config[*member.Node]{
		Clock: &g.clock, Latency: &g.latency,
		Healthy: func(n *member.Node) bool { return n.State() == health.Healthy },
	})
	g.cfg.Store(&cfg)
	g.gate.Configure(cfg.maxQueue, cfg.loadBound)
	g.shedder = shed.New(&g.clock, g.totals)
	g.shedder.SetEnabled(cfg.shed)
	g.router = route.New(cfg.route, &g.clock, &g.latency, &g.gate)
	g.checker = healthcheck.New(cfg.checks, &g.clock)
	g.monitor = monitor.New(cfg.monitor, monitor.Parts{
		Clock: &g.clock, Latency: &g.latency, Gate: &g.gate, Shedder: g.shedder,
		Router: g.router, Roster: g.roster, Budgets: g.budgets, OnChange: g.events.add,
	})
	return g
}

// start follows the first list, so that this makes no events.
func (g *core) start() {
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.events.setListener(g.ctx, g.settings().onEvent)
	g.goroutines.Go(func() { g.monitor.Run(g.ctx) })
	g.goroutines.Go(func() { g.monitor.WatchForHangs(g.ctx) })
	g.goroutines.Go(func() { g.checker.Run(g.ctx, g.checked) })
}

func (g *core) settings() *settings { return g.cfg.Load() }

func (g *core) checked(n *member.Node, err error) {
	if err != nil && g.settings().route.ChecksRequired {
		g.checkFailure.Store(new(fmt.Errorf("%w: no member passes its check; on %q: %w", rota.ErrNoNodes, redact.URL(n.ID), err)))
	}
	g.monitor.Checked(n, err)
}

// Close wakes all waiters with [ErrClosed], and returns once the group's
// goroutines have ended. It waits at most a second for Config.OnEvent, which then gets
// the remaining events in the background. Open leases can still be finished. Closing
// twice does nothing, and nor does closing the result of [Group.With].
func (g *Group[T]) Close() error {
	if g.wider != nil {
		return nil
	}
	g.updating.Lock()
	g.router.Close()
	g.gate.Close()
	for _, n := range g.roster.List() {
		n.Close()
	}
	g.updating.Unlock()

	g.gate.Serve()
	g.stop()
	g.goroutines.Wait()
	g.events.wait()
	return nil
}
