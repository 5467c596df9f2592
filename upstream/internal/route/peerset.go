package route

import (
	"iter"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

// A PeerSet is members that have lately shared work with each other, and none with the rest of the
// group. They are compared only with each other, because other work may be quicker or fail less.
// Subsets that overlap make one set. It is immutable.
type PeerSet []*member.Node

const (
	// Work ties members together for one to two periods. One covers a rotation of ten members at one
	// request a second.
	sharingPeriod = 10 * time.Second
	// When work begins after a pause, the others in a set have this long to get their first turn.
	firstTurnsTake = time.Second
	// This keeps the cost of a comparison the same in a set of any size.
	peersLookedAt = 32
)

// Some yields all of a small set, and an even spread of a large one.
func (s PeerSet) Some() iter.Seq[*member.Node] {
	return func(yield func(*member.Node) bool) {
		step := 1 + (len(s)-1)/peersLookedAt
		for i := rand.IntN(step); i < len(s); i += step {
			if !yield(s[i]) {
				return
			}
		}
	}
}

// standsIdleBeside reports whether no other member has work, and one of them could take n's.
func (s PeerSet) standsIdleBeside(n *member.Node, now time.Duration) (spare bool) {
	if now-n.LimitedWork.Since() < firstTurnsTake {
		return false
	}
	for p := range s.Some() {
		if p == n {
			continue
		}
		if p.Meter.Waiting() > 0 || p.LimitedWork.Within(load.IdleAfter, now) || p.GeneralWork.Within(load.IdleAfter, now) {
			return false
		}
		spare = spare || p.State().Fit() && p.Listing().Priority == n.Listing().Priority
	}
	return spare
}

// A partition gives each member's set. The members of a set share one pointer.
type partition map[*member.Node]*PeerSet

// join moves the smaller set into the larger, so that no member moves often.
func (p partition) join(a, b *member.Node) {
	large, small := p.setOf(a), p.setOf(b)
	if large == small {
		return
	}
	if len(*large) < len(*small) {
		large, small = small, large
	}
	*large = append(*large, *small...)
	for _, n := range *small {
		p[n] = large
	}
}

func (p partition) setOf(n *member.Node) *PeerSet {
	if p[n] == nil {
		p[n] = &PeerSet{n}
	}
	return p[n]
}

// peerSets outlast changes of the list. The zero peerSets has none.
type peerSets struct {
	mu     sync.RWMutex
	period int64
	// latest has the work of this period, and recent that of the one before too.
	recent, latest partition
}

// add records that some work could have gone to any of the members. It does so once in each
// period, and keeps the number of that in addedIn.
func (ps *peerSets) add(members []*member.Listing, addedIn *atomic.Int64, now time.Duration) {
	period := 1 + int64(now/sharingPeriod)
	if addedIn.Load() >= period {
		return
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if period > ps.period {
		if ps.period, ps.recent, ps.latest = period, ps.latest, (partition{}); ps.recent == nil {
			ps.recent = partition{}
		}
	}
	for i := 1; i < len(members); i++ {
		ps.recent.join(members[0].Node, members[i].Node)
		ps.latest.join(members[0].Node, members[i].Node)
	}
	addedIn.Store(period)
}

// of returns nil for a member that has shared no work.
func (ps *peerSets) of(n *member.Node) PeerSet {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	if set := ps.recent[n]; set != nil {
		return *set
	}
	return nil
}

// SentWithin records an attempt on n under s. If the filter has just changed its answer, s may lack n,
// or be empty.
func (r *Router) SentWithin(s *Subset, n *member.Node, now time.Duration) {
	n.LimitedWork.Note(now)
	r.peerSets.add(s.members, &s.sharedIn, now)
}

// PeerSetOf returns n's set, or nil if it is to be compared with the whole group. That is so if it gets
// work that any member could. It is also so if the rest of its set is empty or idle: that shows
// nothing about n, and its ejection then overloads nobody.
func (r *Router) PeerSetOf(n *member.Node, now time.Duration) PeerSet {
	if n.GeneralWork.Within(sharingPeriod, now) || n.State() == health.Removed {
		return nil
	}
	if set := r.peerSets.of(n); set != nil && !set.standsIdleBeside(n, now) {
		return set
	}
	return nil
}

// lastAnswerAt returns when n or one of its peers last answered.
func (r *Router) lastAnswerAt(n *member.Node, now time.Duration) (at time.Duration) {
	set := r.PeerSetOf(n, now)
	if set == nil {
		return r.latency.LastAnswerAt()
	}
	for p := range set.Some() {
		at = max(at, p.Meter.LastAnswerAt())
	}
	return at
}
