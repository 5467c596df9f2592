package route

import (
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/upstream/internal/member"
)

// A PeerSet is members that share work with each other, and none with the rest of the group. They are
// compared only with each other, because other work may be quicker or fail less. Subsets that
// overlap make one set. It is immutable.
type PeerSet struct{ Nodes []*member.Node }

// peerSets are those of one list.
type peerSets struct {
	mu     sync.RWMutex
	byNode map[*member.Node]*PeerSet
}

// join records that some work may go to any of the members.
func (ps *peerSets) join(members []*member.Listing) {
	if len(members) < 2 { // one has no other peers than the group's, and its ejection moves no work
		return
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	first := ps.byNode[members[0].Node]
	if first != nil && !slices.ContainsFunc(members, func(m *member.Listing) bool { return ps.byNode[m.Node] != first }) {
		return
	}
	if ps.byNode == nil {
		ps.byNode = map[*member.Node]*PeerSet{}
	}
	joined := new(PeerSet)
	for _, m := range members {
		nodes := []*member.Node{m.Node}
		if set := ps.byNode[m.Node]; set == joined {
			continue
		} else if set != nil {
			nodes = set.Nodes
		}
		for _, n := range nodes {
			ps.byNode[n], joined.Nodes = joined, append(joined.Nodes, n)
		}
	}
}

// PeerSetOf returns n's set, or nil if its peers are the whole group.
func (r *Router) PeerSetOf(n *member.Node, now time.Duration) *PeerSet {
	v := r.view.Load()
	if v == nil || n.GetsGeneralWork(now) {
		return nil
	}
	ps := &v.subsets.peerSets
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return ps.byNode[n]
}

// lastAnswerAt returns when n or one of its peers last answered.
func (r *Router) lastAnswerAt(n *member.Node, now time.Duration) (at time.Duration) {
	set := r.PeerSetOf(n, now)
	if set == nil {
		return r.latency.LastAnswerAt()
	}
	for _, p := range set.Nodes {
		at = max(at, p.Meter.LastAnswerAt())
	}
	return at
}
