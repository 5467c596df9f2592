package route

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/member"
)

// twoChoices is the picker of LeastLoaded and PeakEWMA. It draws two distinct members, each
// by weight, and keeps the first unless the second is the better.
type twoChoices struct {
	router     *Router
	load       func(*member.Node) float64 // compares members of equal weight
	onlyLeases bool                       // that is just the number of their leases
	list       atomic.Pointer[candidates]
}

// candidates are immutable.
type candidates struct {
	nodes []*member.Node
	// Laid end to end, the weights make a line. These are nil if they are equal.
	weights, ends []float64
}

func newTwoChoices(r *Router, _ rota.Option) rota.Picker[*member.Node] {
	p := &twoChoices{router: r, onlyLeases: !r.config().Policy.UsesPeak && r.config().SlowStart == 0}
	load := func(n *member.Node) float64 { return float64(r.leases(n) + 1) }
	if clock := r.clock; r.config().Policy.UsesPeak {
		load = func(n *member.Node) float64 {
			inFlight := n.Meter.InFlight()
			return float64(inFlight+1) * n.Meter.Peak(inFlight, clock.Coarse())
		}
	}
	p.load = r.allowingForWarmth(load)
	p.Update(nil)
	return p
}

// measure returns a member's leases, and what each is taken to cost.
func (p *twoChoices) measure(n *member.Node) (leases, each float64) {
	inFlight := n.Meter.InFlight()
	if !p.router.config().Policy.UsesPeak {
		return float64(p.router.leases(n)), 1
	}
	return float64(inFlight), n.Meter.Peak(inFlight, p.router.clock.Coarse())
}

// Update keeps the slice, which the router never changes.
func (p *twoChoices) Update(nodes []*member.Node) { p.list.Store(newCandidates(nodes)) }

func newCandidates(nodes []*member.Node) *candidates {
	c := &candidates{nodes: nodes}
	if slices.ContainsFunc(nodes, func(n *member.Node) bool { return n.Weight() != nodes[0].Weight() }) {
		var end float64
		for _, n := range nodes {
			weight := float64(n.Weight())
			end += weight
			c.weights, c.ends = append(c.weights, weight), append(c.ends, end)
		}
	}
	return c
}

func (p *twoChoices) Pick(rota.Key) (*member.Node, error) {
	c := p.list.Load()
	nodes := c.nodes
	switch {
	case len(nodes) == 0:
		return nil, rota.ErrNoNodes
	case len(nodes) == 1:
		return nodes[0], nil
	case c.ends != nil:
		return p.byWeight(c), nil
	}
	i, rest := bits.Mul64(rand.Uint64(), uint64(len(nodes)))
	// An idle member cannot lose, so the second is not looked at. Reading a load that
	// another core has written is the largest cost of a lease.
	if p.onlyLeases && nodes[i].Meter.InFlight() == 0 && !nodes[i].Refusals.Any() {
		return nodes[i], nil
	}
	j, _ := bits.Mul64(rest, uint64(len(nodes)-1))
	if j >= i {
		j++
	}
	if p.onlyLeases && p.router.leases(nodes[j]) < p.router.leases(nodes[i]) || !p.onlyLeases && p.load(nodes[j]) < p.load(nodes[i]) {
		i = j
	}
	return nodes[i], nil
}

// byWeight compares the load for each unit of weight, with the new lease counted. For the
// first member that lease counts as it would for the heavier of the two. Otherwise a light
// member would lose all its draws while it is idle. Nor does it win for being idle alone,
// as it nearly always is: it must stay the less loaded once it has the lease.
func (p *twoChoices) byWeight(c *candidates) *member.Node {
	i, j := c.drawTwo()
	first, second := c.nodes[i], c.nodes[j]
	leases, each := p.measure(first)
	keep := each * (leases/c.weights[i] + 1/max(c.weights[i], c.weights[j]))
	// Slow start takes its share from a member's own draws, so it must not win others' too.
	switch firstWarms, secondWarms := p.router.warming(first), p.router.warming(second); {
	case secondWarms && !firstWarms:
		return first
	case firstWarms && !secondWarms:
		keep /= 2
	}
	const rounding = 1e-9 // a tie stays with the first
	if leases, each = p.measure(second); each*(leases+1)/c.weights[j] < keep*(1-rounding) {
		return second
	}
	return first
}

func (c *candidates) drawOne() int {
	last := len(c.ends) - 1
	i, _ := slices.BinarySearch(c.ends[:last], rand.Float64()*c.ends[last])
	return i
}

// drawTwo takes the second from the line with the first cut out.
func (c *candidates) drawTwo() (i, j int) {
	last := len(c.ends) - 1
	i = c.drawOne()
	point := rand.Float64() * (c.ends[last] - c.weights[i])
	if i == last || i > 0 && point < c.ends[i-1] {
		j, _ = slices.BinarySearch(c.ends[:i-1], point)
		return i, j
	}
	j, _ = slices.BinarySearch(c.ends[i+1:last], point+c.weights[i])
	return i, i + 1 + j
}
