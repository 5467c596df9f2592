package upstream

import (
	"fmt"
	"slices"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/member"
	"github.com/rota/rota/upstream/internal/route"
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
	Rendezvous  Policy = "rendezvous"   // the same with no table, for short lists
	LeastLoaded Policy = "least-loaded" // fewest leases per weight, of two
	PeakEWMA    Policy = "peak-ewma"    // lowest recent peak latency × leases per weight, of two

	// ShortestQueue takes the member with the fewest requests per weight, of up to 20. It counts
	// those of other callers too, if members report them; see [Lease.Report] and
	// [Lease.ReportUtilization].
	ShortestQueue Policy = "shortest-queue"

	custom Policy = "custom" // Config.NewPicker
)

// Policies returns every policy.
func Policies() []Policy {
	var names []Policy
	for _, p := range route.Policies() {
		names = append(names, Policy(p.Name))
	}
	return names
}

func (p Policy) validate() error {
	if !slices.Contains(Policies(), p) {
		return fmt.Errorf("upstream: unknown policy %q, must be one of %v", p, Policies())
	}
	return nil
}

// policy needs a valid Config.
func (c Config[T]) policy() route.Policy {
	if c.NewPicker != nil {
		return route.OwnPolicy(func() route.Picker { return ownPicker[T]{c.NewPicker()} })
	}
	return route.Policies()[slices.Index(Policies(), c.Policy)]
}

// An ownPicker gives a user's picker the public side of each node.
type ownPicker[T any] struct{ picker rota.Picker[*Node[T]] }

func (p ownPicker[T]) Pick(key rota.Key) (*member.Node, error) {
	n, err := p.picker.Pick(key)
	if n == nil {
		return nil, err
	}
	return n.node, err
}

func (p ownPicker[T]) Update(nodes []*member.Node) {
	public := make([]*Node[T], len(nodes))
	for i, n := range nodes {
		public[i] = n.Public.(*Node[T])
	}
	p.picker.Update(public)
}
