package route

import (
	"slices"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// hasStandIn reports whether some member of t can take any work for one that is connecting.
func (r *Router) hasStandIn(t *tier) bool {
	return slices.ContainsFunc(t.fit, func(e entry) bool {
		return !e.node.Connecting.Load() && e.node.State() == health.Healthy && !r.warming(e.node)
	})
}

// avoids reports whether work should go to a peer in t rather than wait for n's connection.
func (r *Router) avoids(n *member.Node, t *tier, key rota.Key) bool {
	if !n.Connecting.Load() {
		return false
	}
	_, keyed := r.routingKey(key)
	return !keyed && r.hasStandIn(t)
}
