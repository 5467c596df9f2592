package upstream

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/cacheline"
)

var (
	// ErrFull means that every fit member has MaxInFlight leases open.
	ErrFull = errors.New("upstream: every member is full")
	// ErrNoRetry is wrapped with the reason: no attempts, budget or members left.
	ErrNoRetry = errors.New("upstream: no retry")
	// ErrClosed is returned by a Group after Close.
	ErrClosed = errors.New("upstream: the group is closed")
)

// A Group leases out the members that are fit to serve. It is safe for concurrent
// use, and while members are healthy a lease takes no lock and allocates nothing.
// Make one with [New], and close it when done.
type Group[T any] struct {
	// Locks are taken in the order queue.mu, publishing, mu.

	cfg    Config[T]
	base   time.Time
	peaked bool                    // the policy is PeakEWMA
	view   atomic.Pointer[view[T]] // nil once closed
	uneven atomic.Bool             // the members' weights differ
	slots  sync.Pool               // of *slot
	queue  queue[T]
	pulse  pulse
	budget budget

	_     cacheline.Pad
	total atomic.Int64 // open leases, counted only for LoadBound
	_     cacheline.Pad

	// publishing is held while the view is rebuilt, which can take long, so
	// requests never wait for it.
	publishing sync.Mutex
	stale      atomic.Bool // a member's fitness has changed since the view was built

	mu        sync.Mutex
	members   []*Node[T]        // sorted by ID; replaced, never modified; written under both locks
	retiring  map[string]*meter // removed members that had leases open
	drained   chan struct{}     // closed when WaitDrained should look again; may be nil
	events    []Event           // not yet delivered
	started   bool              // New has returned
	ejectable atomic.Int64      // how many more the cap allows; may be read without mu

	ctx        context.Context
	stop       context.CancelFunc
	wake       chan struct{} // for maintain
	announce   chan struct{} // for deliverEvents
	goroutines sync.WaitGroup
}

// New returns a group of the given members, which may be none. It refuses the
// same lists as [Group.Update].
func New[T any](members []Member[T], cfg Config[T]) (*Group[T], error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	g := &Group[T]{
		cfg:      cfg,
		base:     time.Now().Add(-time.Second), // so that 0 can mean "never"
		peaked:   cfg.Policy == PeakEWMA,
		retiring: map[string]*meter{},
		wake:     make(chan struct{}, 1),
		announce: make(chan struct{}, 1),
	}
	g.slots.New = func() any { return new(slot) }
	g.view.Store(new(view[T]))
	if err := g.Update(members); err != nil {
		return nil, err
	}
	g.started = true

	g.ctx, g.stop = context.WithCancel(context.Background())
	g.goroutines.Go(g.maintain)
	if cfg.OnEvent != nil {
		g.goroutines.Go(g.deliverEvents)
	}
	if cfg.Check.Probe != nil {
		g.goroutines.Go(g.runChecks)
	}
	return g, nil
}

func (g *Group[T]) now() time.Duration { return time.Since(g.base) }

// Close wakes all waiters with [ErrClosed], and returns once the group's
// goroutines have ended. Open leases can still be finished. Closing twice does
// nothing.
func (g *Group[T]) Close() error {
	g.publishing.Lock()
	g.view.Store(nil)
	for _, n := range g.members {
		n.cancel()
	}
	g.publishing.Unlock()

	g.serveQueue()
	g.stop()
	g.goroutines.Wait()
	return nil
}

// Stats describe one member. The counts run from when it was added.
type Stats struct {
	ID               string
	Weight, Priority int
	State            State
	Reason           string // why it entered that state, for people

	InFlight int           // open leases
	Latency  time.Duration // a moving average of its time to answer

	Picks     uint64 // leases taken
	Failures  uint64 // leases that ended in Failure or Unreachable
	Ejections uint64
}

// Stats returns the figures of each member, sorted by ID.
func (g *Group[T]) Stats() []Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	stats := make([]Stats, len(g.members))
	for i, n := range g.members {
		member, status := n.member.Load(), n.status.Load()
		stats[i] = Stats{
			ID: n.id, Weight: member.Weight, Priority: member.Priority,
			State: status.state, Reason: status.reason,
			InFlight: n.InFlight(), Latency: n.Latency(),
			Picks: n.meter.started.Load(), Failures: n.meter.failed.Load(), Ejections: n.ejections,
		}
	}
	return stats
}
