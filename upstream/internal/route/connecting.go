package route

import (
	"slices"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/health"
)

// hasStandIn reports whether some member of t can take any work for one that is connecting.
func (r *Router) hasStandIn(t *tier) bool {
	return slices.ContainsFunc(t.fit, func(e entry) bool {
		return !e.node.Connecting.Load() && e.node.State() == health.Healthy && !r.warming(e.node)
	})
}

// avoidsConnecting reports whether work should go to a peer in t rather than wait for a connection.
func (r *Router) avoidsConnecting(t *tier, key rota.Key) bool {
	_, keyed := r.routingKey(key)
	return t.connecting && !keyed && r.hasStandIn(t)
}
