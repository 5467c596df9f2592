package upstream

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/rota/rota"
)

// fewestLeases is the picker of LeastLoaded. It chooses as its general picker does,
// with a shortcut for equal weights: an idle member cannot lose, so the second is
// not looked at. Reading a load that another core has written is the largest cost
// of a lease.
type fewestLeases[T any] struct {
	router  *router[T]
	general *rota.LeastLoaded[*Node[T]]
	nodes   atomic.Pointer[[]*Node[T]]
}

// Update keeps the slice, which the router never changes.
func (p *fewestLeases[T]) Update(nodes []*Node[T]) {
	p.general.Update(nodes)
	p.nodes.Store(&nodes)
}

func (p *fewestLeases[T]) Pick(key rota.Key) (*Node[T], error) {
	list := p.nodes.Load()
	if list == nil || len(*list) < 2 || p.router.slowStart != 0 || p.router.uneven.Load() {
		return p.general.Pick(key)
	}
	nodes := *list
	i, rest := bits.Mul64(rand.Uint64(), uint64(len(nodes)))
	load := nodes[i].meter.InFlight()
	if load == 0 {
		return nodes[i], nil
	}
	j, _ := bits.Mul64(rest, uint64(len(nodes)-1))
	if j >= i {
		j++
	}
	if nodes[j].meter.InFlight() < load {
		i = j
	}
	return nodes[i], nil
}

func (r *router[T]) leasesPerWeight(n *Node[T]) float64 {
	load := float64(n.InFlight())
	if !r.uneven.Load() {
		return load
	}
	if load == 0 {
		// Of two exponential draws, each is the lesser in proportion to its
		// rate, so ties between idle members go by weight.
		load = rand.ExpFloat64() * 1e-30
	}
	return load / float64(n.Weight())
}

func (r *router[T]) costPerWeight(n *Node[T]) float64 {
	cost := n.meter.Cost(r.clock.Coarse())
	if r.uneven.Load() {
		cost /= float64(n.Weight())
	}
	return cost
}
