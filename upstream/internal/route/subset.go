package route

import (
	"sync"
	"sync/atomic"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/member"
)

// A request may be limited to some of the members. It is then routed by a view of just those, with
// pickers of its own. So they share its work exactly as the policy says, with their own backups and
// zones, and it takes no turn from other work. A filter is a function, and may be new for each
// request. So a subset is known by the members that it has.

// A Subset is the members of one list that some filter allows.
type Subset struct {
	Class attempt.Class

	list     *subsets
	members  []*member.Listing
	view     atomic.Pointer[view] // written under mu
	mu       sync.Mutex
	sharedIn atomic.Int64 // see peerSets.add

	laneOnce sync.Once
	lane     *admission.Lane
}

// subsets are those that have been in use since the list last changed.
type subsets struct {
	mu     sync.RWMutex
	byBits map[string]*Subset // one bit for each member of the list
	size   int                // in members, and subsetOverhead for each
}

// A member of a subset takes up to 100 bytes, so they take at most 13 MB in all. With more, they
// are all forgotten, and made again as they are needed.
const maxSubsetsSize, subsetOverhead = 1 << 17, 16

// LaneFor returns the lane in which a request waits for the members that it may have, or nil
// if that is all of them.
func (r *Router) LaneFor(req *Request) *admission.Lane {
	switch whole := r.view.Load(); {
	case whole == nil || req.Only == nil && req.Past == nil:
		return nil
	case req.Past != nil:
		return whole.subsetOf(untried{req.Only, req.Past, req.Past.AsSet()}).waitingLane()
	case req.Subset == nil:
		req.Subset = whole.subsetOf(req.Only)
	}
	return req.Subset.waitingLane()
}

// untried is the filter of a retry.
type untried struct {
	only  member.Filter // may be nil
	past  *attempt.History
	tried map[string]bool // the same, if there are many
}

func (u untried) Allows(l *member.Listing) bool {
	return !u.tried[l.ID] && (u.tried != nil || !u.past.Includes(l.ID)) && (u.only == nil || u.only.Allows(l))
}

func (s *Subset) waitingLane() *admission.Lane {
	s.laneOnce.Do(func() {
		lanes := make([]*admission.Lane, len(s.members))
		for i, m := range s.members {
			lanes[i] = m.Node.Room.Lane()
		}
		s.lane = admission.LaneForAny(lanes)
	})
	return s.lane
}

// viewFor returns nil once the router is closed.
func (r *Router) viewFor(req *Request) *view {
	if req.Only == nil {
		return r.view.Load()
	}
	return r.subsetView(req)
}

func (r *Router) subsetView(req *Request) *view {
	whole := r.view.Load()
	if whole == nil {
		return nil
	}
	if req.Subset == nil || req.Subset.list != whole.subsets {
		req.Subset = whole.subsetOf(req.Only)
	}
	s := req.Subset
	if v := s.view.Load(); v.whole == whole {
		return v
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view.Load().whole != whole {
		s.view.Store(r.derive(s, whole))
	}
	return s.view.Load()
}

func (v *view) subsetOf(filter member.Filter) *Subset {
	bits := make([]byte, 0, 256) // on the stack, for up to 2,048 members
	bits = append(bits, make([]byte, (len(v.members)+7)/8)...)
	for i, m := range v.members {
		if filter.Allows(m.Node.Listing()) { // which may have a newer value than m
			bits[i/8] |= 1 << (i % 8)
		}
	}
	all := v.subsets
	all.mu.RLock()
	s := all.byBits[string(bits)]
	all.mu.RUnlock()
	if s != nil {
		return s
	}
	s = &Subset{list: all}
	s.view.Store(new(view))
	for i, m := range v.members {
		if bits[i/8]&(1<<(i%8)) != 0 {
			s.members = append(s.members, m)
		}
	}
	return all.add(string(bits), s)
}

// add returns s, or an equal subset that was added first.
func (all *subsets) add(bits string, s *Subset) *Subset {
	all.mu.Lock()
	defer all.mu.Unlock()
	if first := all.byBits[bits]; first != nil {
		return first
	}
	if all.byBits == nil || all.size > maxSubsetsSize {
		all.byBits, all.size = map[string]*Subset{}, 0
	}
	all.byBits[bits], all.size = s, all.size+len(s.members)+len(bits)/100+subsetOverhead
	return s
}

// derive needs s.mu.
func (r *Router) derive(s *Subset, whole *view) *view {
	v, policy, updated := r.arrange(s.members), r.Policy(), false
	v.whole = whole
	for _, t := range v.tiers {
		switch wider := whole.tierLike(t); {
		case policy.Foreign || !policy.slowRebuild:
			updated = r.updatePicker(t, s.view.Load()) || updated
		case wider != nil: // a table for each subset would cost too much; the fallback ranks the members for the other keys
			t.picker = wider.picker
		default:
			t.picker = rota.NewAtomic[*member.Node](nil)
		}
	}
	if policy.slowRebuild {
		v.guard()
	}
	if policy.Foreign && updated {
		r.mu.Lock()
		defer r.mu.Unlock()
		if latest := r.view.Load(); latest != nil {
			latest.restoreOwnPicker()
		}
	}
	return v
}

// openLeases returns those that LoadBound compares a member's with.
func (r *Router) openLeases(req *Request) (leases int) {
	if req.Subset == nil {
		return r.gate.OpenLeases()
	}
	for _, m := range req.Subset.members {
		leases += m.Node.Meter.InFlight()
	}
	return leases
}
