// Package route decides which member is next: first by the picker of a priority and zone, and
// then by the fallback. It opens no lease, and changes no member's health.
package route

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

// Config holds a router's settings, with the defaults filled in.
type Config struct {
	Policy         Policy
	Zone           string
	SlowStart      time.Duration
	Silence        time.Duration // as in upstream.Ejection; 0 if nobody is ejected
	ChecksRequired bool
}

// A Router is safe for concurrent use. Choosing takes no lock.
type Router struct {
	view    atomic.Pointer[view]   // nil once closed
	cfg     atomic.Pointer[Config] // written under mu
	clock   *load.Clock
	latency *load.GroupLatency
	gate    *admission.Gate[*member.Node]

	stale atomic.Bool // a member's fitness has changed since the view was built
	// changes rises after each change of the list, and before and after each change of state. A search
	// that finds nobody while it does may have missed a member on its way from pending to healthy.
	changes atomic.Uint64

	backupTriedAt   load.Stamp // see tryBackupTier
	zonesMeasuredAt load.Stamp // see spillIfSlow
	reports         load.Reports
	utilizations    load.Utilizations
	answeredKeys    answeredKeys
	peerSets        peerSets

	// mu is held while the view is rebuilt. That can take long, so requests never
	// wait for it.
	mu sync.Mutex
	// members is the list as of SetMembers; guarded by mu. A node's own listing may
	// be newer, from an update whose new nodes the router does not have yet.
	members []*member.Listing
	subsets *subsets // of that list; guarded by mu
}

// New returns a router with no members.
func New(cfg Config, clock *load.Clock, latency *load.GroupLatency, gate *admission.Gate[*member.Node]) *Router {
	r := &Router{clock: clock, latency: latency, gate: gate}
	r.cfg.Store(&cfg)
	r.subsets = new(subsets)
	r.view.Store(&view{subsets: r.subsets})
	return r
}

func (r *Router) config() *Config { return r.cfg.Load() }

// Configure replaces the settings. The rotation carries on if the pickers can be kept.
func (r *Router) Configure(cfg Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.clock.Now()
	for _, m := range r.members {
		if r.warmth(m.Node, now) == 1 {
			m.Node.WarmingSince.Set(0) // a longer SlowStart must not make it cold again
		}
	}
	was := r.cfg.Swap(&cfg)
	// Functions cannot be compared, so a user's own picker is always made anew.
	r.rebuild(cfg.Policy.Name == was.Policy.Name && !cfg.Policy.Foreign && (cfg.SlowStart == was.SlowStart || !cfg.Policy.FollowsLoad))
}

// Policy returns the router's policy. Do not change it.
func (r *Router) Policy() *Policy { return &r.config().Policy }

// Close makes every later choice fail.
func (r *Router) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view.Store(nil)
}

// Closed reports whether Close was called.
func (r *Router) Closed() bool { return r.view.Load() == nil }

// SetMembers publishes a view of a new list.
func (r *Router) SetMembers(nodes []*member.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = make([]*member.Listing, len(nodes))
	for i, n := range nodes {
		r.members[i] = n.Listing()
	}
	r.subsets = new(subsets)
	r.rebuild(true)
	r.changes.Add(1)
}

// Version rises with each change of the list or of a member's state.
func (r *Router) Version() uint64 { return r.changes.Load() }

// SetStatus gives a member its new status. Refresh the view afterwards.
func (r *Router) SetStatus(n *member.Node, status *health.Status) {
	wasFit := n.State().Fit()
	r.changes.Add(1)
	n.SetStatus(status)
	r.changes.Add(1)
	if status.State.Fit() != wasFit {
		r.stale.Store(true)
	}
}

// SetConnecting reports whether it has changed anything. Refresh the view afterwards.
func (r *Router) SetConnecting(n *member.Node, connecting bool) (changed bool) {
	if changed = n.Connecting.Swap(connecting) != connecting; changed {
		r.stale.Store(true)
	}
	return changed
}

// Cheap reports whether a refresh takes only microseconds.
func (r *Router) Cheap() bool {
	v := r.view.Load()
	return v != nil && v.cheap
}

// Refresh rebuilds the view if it is stale.
func (r *Router) Refresh() {
	if r.stale.Load() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.rebuild(true)
	}
}

// RefreshIfCheap is Refresh for a request's goroutine, which must not be delayed.
func (r *Router) RefreshIfCheap() {
	if r.stale.Load() && r.Cheap() && r.mu.TryLock() {
		defer r.mu.Unlock()
		r.rebuild(true)
	}
}
