package route

import (
	"math/rand/v2"

	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

// A member at the mean is kept on one draw in four, so one pick in 10,000 needs more draws than this.
const mostDraws = 32

// byUtilization is two choices, with each weight divided by the member's utilization. A scan
// would gain nothing, since the leases here are the only fresh figures.
func (p *shortestQueue) byUtilization(c *candidates) *member.Node {
	r := p.router
	shares := r.utilizations.NextPick(len(c.nodes))
	first, firstWeight := c.drawByShare(shares)
	leases := float32(r.leases(first))
	if leases == 0 {
		return first // an idle member cannot lose
	}
	second, secondWeight := c.drawByShare(shares)
	// The new lease is counted as in twoChoices.byWeight.
	keep := leases/firstWeight + 1/max(firstWeight, secondWeight)
	if float32(r.leases(second)+1)/secondWeight < keep*(1-tie) && (r.warming(first) || !r.warming(second)) {
		return second
	}
	return first
}

// drawByShare draws by weight, and keeps the member with a chance that is its share.
func (c *candidates) drawByShare(shares load.Shares) (n *member.Node, weight float32) {
	for draws := 1; ; draws++ {
		if c.weights == nil {
			n, weight = c.nodes[rand.IntN(len(c.nodes))], 1
		} else {
			i := c.drawOne()
			n, weight = c.nodes[i], float32(c.weights[i])
		}
		if share := shares.Of(&n.Utilization); rand.Float32() < share || draws == mostDraws {
			return n, weight * share
		}
	}
}

// HearUtilization records how much of its capacity a member says that it uses.
func (r *Router) HearUtilization(n *member.Node, utilization float64) {
	if r.config().Policy.UsesReports && utilization >= 0 { // false for NaN
		r.utilizations.Hear(&n.Utilization, utilization)
	}
}
