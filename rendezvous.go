package rota

import (
	"sync/atomic"

	"github.com/rota/rota/internal/base/rendezvous"
)

// Rendezvous keeps keys on their nodes as [Consistent] does, with no table. Each key
// ranks all nodes, and goes to its first. So an Update takes microseconds and the spread
// is exact, but a pick takes time in proportion to the number of nodes. It scores
// several at a time on amd64 with AVX-512 or AVX2. It suits lists of up to some
// hundreds, and many of them. It does not put a key where Consistent does.
//
// Make one with [NewRendezvous].
type Rendezvous[T any] struct {
	id     func(T) string
	weight func(T) int
	list   atomic.Pointer[rendezvousList[T]]
}

// A rendezvousList is immutable.
type rendezvousList[T any] struct {
	nodes []T // in order of ID
	ranks rendezvous.List
}

// NewRendezvous returns a picker that spreads keys over a copy of nodes. It calls
// id, which must not be nil, and weight once per node and Update. Of two nodes
// with one ID the first counts. A node whose weight is zero or less is never
// picked, and a nil weight function means equal weights.
func NewRendezvous[T any](nodes []T, id func(T) string, weight func(T) int, opts ...Option) *Rendezvous[T] {
	if id == nil {
		panic("rota: NewRendezvous needs an id function")
	}
	p := &Rendezvous[T]{id: id, weight: orEqual(weight)}
	p.Update(nodes)
	return p
}

// Pick returns the key's node, or for [NoKey] a random one, by weight.
func (p *Rendezvous[T]) Pick(key Key) (node T, err error) {
	s := p.list.Load()
	if s == nil {
		return node, ErrNoNodes
	}
	return s.nodes[s.ranks.First(key.hashOrRandom())], nil
}

// Update replaces the nodes and reads their IDs and weights again; see [Picker].
func (p *Rendezvous[T]) Update(nodes []T) {
	kept, claimants := claimantsOf(nodes, p.id, p.weight)
	if len(kept) == 0 {
		p.list.Store(nil)
		return
	}
	seeds, weights := make([]uint64, len(kept)), make([]float64, len(kept))
	for i, c := range claimants {
		seeds[i], weights[i] = c.seed, float64(c.weight)
	}
	p.list.Store(&rendezvousList[T]{kept, rendezvous.New(seeds, weights)})
}
