// Package member has one member's identity, and the records that the other parts of a group keep
// about it. Each record is safe for concurrent use, and none takes a lock.
package member

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
)

// A Spec is a member as a list gives it. The fields are those of upstream.Member.
type Spec struct {
	ID, Zone, Name, Instance      string
	Weight, Priority, MaxInFlight int
	Draining, NotReady            bool

	Public any // the *upstream.Member[T], which only package upstream can name
}

// A Listing is a member as the roster last recorded it. It is immutable.
type Listing struct {
	Spec
	Node *Node
	Held bool // Drain was called
}

// Drains reports whether the member drains, for any reason.
func (l *Listing) Drains() bool { return l.Held || l.Draining || l.NotReady }

// A Role is the part that a member plays in replication.
type Role struct {
	Name string
	Lag  time.Duration
}

// A Filter says which members may get some work.
type Filter interface{ Allows(*Listing) bool }

// A Node lasts from the update that adds its ID to the one that removes it or changes its Instance.
type Node struct {
	// If a member is removed and added again while leases are open, its new Node
	// takes over the meter, so that MaxInFlight holds. Another Instance does not.
	Meter       *load.Meter
	status      atomic.Pointer[health.Status]
	listing     atomic.Pointer[Listing]
	watched     atomic.Bool // see Watchlist
	hang        atomic.Pointer[Hang]
	GeneralWork load.Activity // attempts that could have gone to any member
	LimitedWork load.Activity // the others
	Refusals    load.Refusals
	Report      load.Report
	Seed        uint64 // the hash of ID
	ID          string
	Public      any // the *upstream.Node[T]

	Room         admission.Room[*Node]
	WarmingSince load.Stamp // when slow start began, or 0
	Sessions     KeptSessions
	Counts       Counts
	Utilization  load.Report

	Role            atomic.Pointer[Role] // may be nil
	Connecting      atomic.Bool          // see upstream.Group.SetConnection
	PassedCheck     atomic.Bool
	FailedLastCheck atomic.Bool

	diverted atomic.Int32
	// unreachableMark is 1 + the member's answers when an attempt last found it
	// unreachable, or 0. An answer changes that sum, and so clears the mark for free.
	unreachableMark           atomic.Int64
	unreachableAfter          load.Stamp // how long that attempt took
	unreachableAt, redialedAt load.Stamp
	// changed is closed at the next change of state. It is nil unless somebody waits.
	changed     atomic.Pointer[chan struct{}]
	lastError   atomic.Pointer[lastError]
	nextWatched *Node

	ctx    context.Context
	cancel context.CancelFunc
}

// Counts are a member's totals for upstream.Stats.
type Counts struct {
	Failures, Busy, Abandoned, Ejections atomic.Uint64
	NotPicks                             atomic.Uint64 // entries in the meter that were no attempt on this node
	Renewed                              atomic.Uint64 // waits for an answer that began again on an open lease
}

// New returns a node whose state is Removed, until it is given a status.
func New(spec Spec, meter *load.Meter) *Node {
	n := &Node{ID: spec.ID, Meter: meter}
	n.Room.Meter, n.Room.Member = meter, n
	n.Counts.NotPicks.Store(meter.Entered())
	n.Seed, _ = rota.StringKey(spec.ID).Hash()
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.Relist(spec, false)
	n.status.Store(&health.Status{State: health.Removed})
	return n
}

// Listing returns the latest listing.
func (n *Node) Listing() *Listing { return n.listing.Load() }

// Relist replaces the listing.
func (n *Node) Relist(spec Spec, held bool) { n.listing.Store(&Listing{spec, n, held}) }

// Weight is that of the latest listing.
func (n *Node) Weight() int { return n.Listing().Weight }

// Status returns the latest status. Its address changes with each change of state.
func (n *Node) Status() *health.Status { return n.status.Load() }

// State is that of the latest status.
func (n *Node) State() health.State { return n.Status().State }

// SetStatus replaces the status, and announces the change.
func (n *Node) SetStatus(status *health.Status) {
	n.status.Store(status)
	n.announceChange()
}

// Reason returns a status's reason. The health tracker knows only one way to drain.
func (n *Node) Reason(status *health.Status) string {
	if status.State == health.Draining && n.Listing().NotReady {
		return "not ready"
	}
	return status.Reason
}

// NextChange returns a channel that is closed when the member's state changes, or it is found to hang.
func (n *Node) NextChange() <-chan struct{} {
	for {
		if c := n.changed.Load(); c != nil {
			return *c
		}
		n.changed.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (n *Node) announceChange() {
	if c := n.changed.Swap(nil); c != nil {
		close(*c)
	}
}

// Divert sends so many of the next requests that choose this member to the next tier.
func (n *Node) Divert(requests int32) { n.diverted.Store(requests) }

// Diverts reports whether any of those are left.
func (n *Node) Diverts() bool { return n.diverted.Load() > 0 }

// TakeDiverted takes one of them, if any is left.
func (n *Node) TakeDiverted() bool {
	left := n.diverted.Load()
	return left > 0 && n.diverted.CompareAndSwap(left, left-1)
}

// Context ends with Close.
func (n *Node) Context() context.Context { return n.ctx }

// Close is for a member that is removed, or whose group is closed.
func (n *Node) Close() { n.cancel() }
