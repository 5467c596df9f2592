package upstream

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/rota/rota"
)

// A Policy names the picker that makes a group's first choice.
type Policy string

// The policies. Mutex, Atomic, Pow2, Sharded and Hash need equal weights.
const (
	Mutex       Policy = "mutex"        // round robin behind a lock
	Atomic      Policy = "atomic"       // round robin
	Pow2        Policy = "pow2"         // round robin, fastest at a power of two
	Sharded     Policy = "sharded"      // round robin for each processor
	Hash        Policy = "hash"         // by key; any change moves most keys
	Weighted    Policy = "weighted"     // smooth round robin by weight
	Consistent  Policy = "consistent"   // by key and weight; a change moves few keys
	LeastLoaded Policy = "least-loaded" // fewest leases per weight, of two
	PeakEWMA    Policy = "peak-ewma"    // lowest recent peak latency × leases per weight, of two

	custom Policy = "custom" // Config.NewPicker
)

// Policies returns every policy.
func Policies() []Policy {
	return []Policy{Mutex, Atomic, Pow2, Sharded, Hash, Weighted, Consistent, LeastLoaded, PeakEWMA}
}

func (p Policy) validate() error {
	if !slices.Contains(Policies(), p) {
		return fmt.Errorf("upstream: unknown policy %q, must be one of %v", p, Policies())
	}
	return nil
}

func (p Policy) honoursWeights() bool {
	return !slices.Contains([]Policy{Mutex, Atomic, Pow2, Sharded, Hash}, p)
}

func (p Policy) usesKeys() bool { return p == Hash || p == Consistent || p == custom }

func (g *Group[T]) newPicker() rota.Picker[*Node[T]] {
	// Gateways that start together must not all begin with the same member.
	// Half the range leaves the counter centuries from wrapping.
	start := rota.StartAt(rand.Uint64() >> 1)
	switch g.cfg.Policy {
	case Mutex:
		return rota.NewMutex[*Node[T]](nil, start)
	case Atomic:
		return rota.NewAtomic[*Node[T]](nil, start)
	case Pow2:
		return rota.NewPow2[*Node[T]](nil, start)
	case Sharded:
		return rota.NewSharded[*Node[T]](nil, start)
	case Hash:
		return rota.NewHash[*Node[T]](nil)
	case Weighted:
		return rota.NewWeighted(nil, (*Node[T]).Weight, start)
	case Consistent:
		return rota.NewConsistent(nil, (*Node[T]).ID, (*Node[T]).Weight)
	case LeastLoaded:
		return rota.NewLeastLoaded(nil, g.allowingForWarmth(g.leasesPerWeight))
	case PeakEWMA:
		return rota.NewLeastLoaded(nil, g.allowingForWarmth(g.costPerWeight))
	default:
		return g.cfg.NewPicker()
	}
}

func (g *Group[T]) leasesPerWeight(n *Node[T]) float64 {
	load := float64(n.InFlight())
	if !g.uneven.Load() {
		return load
	}
	if load == 0 {
		// Of two exponential draws, each is the lesser in proportion to its
		// rate, so ties between idle members go by weight.
		load = rand.ExpFloat64() * 1e-30
	}
	return load / float64(n.Weight())
}

func (g *Group[T]) costPerWeight(n *Node[T]) float64 {
	cost := n.meter.cost(g.pulse.now.get())
	if g.uneven.Load() {
		cost /= float64(n.Weight())
	}
	return cost
}
