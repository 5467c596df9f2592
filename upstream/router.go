package upstream

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/mix"
	"github.com/rota/rota/upstream/internal/load"
)

// A router chooses members: first by the picker of a priority, and then by the fallback.
type router[T any] struct {
	view      atomic.Pointer[view[T]] // nil once closed
	stale     atomic.Bool             // a member's fitness has changed since the view was built
	policy    policyTraits
	newPicker func() rota.Picker[*Node[T]]
	slowStart time.Duration
	zone      string
	lowest    standard // that a last resort must meet
	clock     *load.Clock

	keyHomes        *keyHomes[T]            // nil unless the picker is a user's own
	backupTriedAt   load.Stamp              // see tryBackupTier
	zonesMeasuredAt load.Stamp              // see spillIfSlow
	starved         atomic.Pointer[Node[T]] // gets the next request; see testIfStarved
	reports         load.Reports

	// mu is held while the view is rebuilt. That can take long, so requests never
	// wait for it.
	mu sync.Mutex
	// members is the list as of setMembers; guarded by mu. A node's own listing may
	// be newer, from an update whose new nodes the router does not have yet.
	members []*listing[T]
}

// A view is an immutable arrangement of the members for picking. It may lag
// behind their health, so every choice is checked against the live state.
type view[T any] struct {
	tiers []*tier[T] // by priority
	cheap bool       // rebuilding takes microseconds

	connecting bool // some member is, so a first choice needs a second look
}

// A tier is the members of one priority that are not draining, or with zones those of
// one priority and zone. The caller's own zone comes first.
type tier[T any] struct {
	priority int
	zone     string                // "" if zones are ignored
	remote   bool                  // the zone is not the caller's
	picker   rota.Picker[*Node[T]] // passed from view to view, with its cursor
	all      []entry[T]            // for the fallback; in a remote tier, those of every remote zone
	fit      []entry[T]            // what the picker was given
	given    map[*Node[T]]bool     // the same, if the picker is a user's own
	weight   float64               // of fit
	reach    float64               // the share of first choices for this tier and those before it
}

// An entry keeps what the fallback scans in one piece of memory.
type entry[T any] struct {
	node   *Node[T]
	seed   uint64
	weight int
}

const (
	// headroom is how much more than its share a tier is assumed able to carry. Work
	// spills to backups once less than 1/1.4, or 71%, of its weight is fit.
	headroom = 1.4
	// Up to this total weight, a schedule is rebuilt in some microseconds.
	cheapWeight = 256
)

func (r *router[T]) init(cfg Config[T], clock *load.Clock) {
	r.slowStart, r.zone, r.clock = cfg.SlowStart, cfg.Zone, clock
	if r.lowest = anyone; cfg.Check.Required {
		r.lowest = notDown
	}
	r.policy, r.newPicker = cfg.Policy.traits(), cfg.NewPicker
	if r.newPicker != nil {
		r.keyHomes = new(keyHomes[T])
	} else {
		construct := policyRowOf[T](cfg.Policy).newPicker
		r.newPicker = func() rota.Picker[*Node[T]] {
			// Gateways that start together must not all begin with the same member.
			return construct(r, rota.StartAt(uint64(rand.Uint32())))
		}
	}
	r.view.Store(new(view[T]))
}

func (r *router[T]) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view.Store(nil)
}

func (r *router[T]) closed() bool { return r.view.Load() == nil }

func (r *router[T]) cheap() bool {
	v := r.view.Load()
	return v != nil && v.cheap
}

func (r *router[T]) markStale() { r.stale.Store(true) }

// setMembers publishes a view of a new list.
func (r *router[T]) setMembers(nodes []*Node[T]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = make([]*listing[T], len(nodes))
	for i, n := range nodes {
		r.members[i] = n.listing.Load()
	}
	r.rebuild()
}

// refresh rebuilds the view if it is stale.
func (r *router[T]) refresh() {
	if r.stale.Load() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.rebuild()
	}
}

// refreshIfCheap is refresh for a request's goroutine, which must not be delayed.
func (r *router[T]) refreshIfCheap() {
	if r.stale.Load() && r.cheap() && r.mu.TryLock() {
		defer r.mu.Unlock()
		r.rebuild()
	}
}

// rebuild needs r.mu.
func (r *router[T]) rebuild() {
	r.stale.Store(false)
	old := r.view.Load()
	if old == nil {
		return
	}
	byPriority := map[int][]*listing[T]{}
	var weight, reach float64
	v, updated := new(view[T]), false
	for _, m := range r.members {
		if !m.draining {
			byPriority[m.Priority] = append(byPriority[m.Priority], m)
			weight += float64(m.Weight)
			v.connecting = v.connecting || m.node.connecting.Load()
		}
	}
	for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
		level := newLevel(byPriority[priority], r.zone)
		from := reach
		reach = min(reach+headroom*level.fitWeight/level.weight, 1)
		level.divide(from, reach)
		for _, t := range level.tiers {
			updated = r.updatePicker(t, old) || updated
		}
		v.tiers = append(v.tiers, level.tiers...)
	}
	if r.policy.foreign {
		r.guardOwnPickers(v, updated || len(v.tiers) != len(old.tiers))
	}
	v.cheap = weight <= cheapWeight && !r.policy.slowRebuild
	r.view.Store(v)
}

// updatePicker gives t the picker of its priority and zone, and updates that only if the
// fit members differ.
func (r *router[T]) updatePicker(t *tier[T], old *view[T]) (updated bool) {
	var had []entry[T]
	if i := slices.IndexFunc(old.tiers, func(o *tier[T]) bool { return o.priority == t.priority && o.zone == t.zone }); i >= 0 {
		t.picker, had = old.tiers[i].picker, old.tiers[i].fit
	} else {
		t.picker = r.newPicker()
	}
	if updated = !slices.Equal(had, t.fit); updated {
		t.picker.Update(t.fitNodes())
	}
	return updated
}

func (t *tier[T]) shareOf(n *Node[T]) float64 { return float64(n.Weight()) / t.weight }

func (t *tier[T]) fitNodes() []*Node[T] {
	nodes := make([]*Node[T], len(t.fit))
	for i, e := range t.fit {
		nodes[i] = e.node
	}
	return nodes
}

// tierFor returns the tier for a first choice, from a view that has one.
func (r *router[T]) tierFor(v *view[T], key rota.Key) *tier[T] {
	first, last := v.tiers[0], v.tiers[len(v.tiers)-1]
	if first.reach == last.reach {
		return first
	}
	point := mix.Fraction(mix.Hash(r.dice(key))) * last.reach
	for _, t := range v.tiers {
		if point < t.reach {
			return t
		}
	}
	return last
}

// pick sets the request's first choice from a tier. The choice is nil if the
// picker has none, and the fallback then chooses.
func (t *tier[T]) pick(req *request[T]) error {
	n, err := t.picker.Pick(req.key)
	if err != nil {
		if n = nil; !errors.Is(err, rota.ErrNoNodes) {
			return err
		}
	}
	if t.given != nil && !t.given[n] {
		n = nil
	}
	req.tier, req.first = t, n
	return nil
}

// leases returns a member's load, for a policy that follows it.
func (r *router[T]) leases(n *Node[T]) int {
	if n.refusals.Any() {
		return n.InFlight() + n.refusals.Load(r.clock)
	}
	return n.InFlight()
}

// routingKey returns the key's hash, if the policy chooses members by it.
func (r *router[T]) routingKey(key rota.Key) (hash uint64, ok bool) {
	hash, ok = key.Hash()
	return hash, ok && r.policy.usesKeys
}

// dice returns a random number, or under a keyed policy the key's own, so that
// chance does not split one key's requests.
func (r *router[T]) dice(key rota.Key) uint64 {
	if hash, ok := r.routingKey(key); ok {
		return mix.Hash(hash)
	}
	return rand.Uint64()
}
