package route

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rota/rota/upstream/internal/health"
)

// A picker compares only the members of its own zone. This file lets work leave the zone
// when the members there are all warming, or far slower than those elsewhere.

const (
	// A member is slow if it takes this long, which is far more than a trip to another
	// zone, and slowFactor times as long as a member there.
	leastSlowLatency = 50 * time.Millisecond
	slowFactor       = 3
	// While it takes that long, one pick in this many measures another zone, at most once a second.
	picksPerMeasurement = 64
)

// remoteOf returns the first other zone of a local tier's priority that has a fit member, or nil.
func (v *view) remoteOf(t *tier) *tier {
	if t.zone == "" || t.remote {
		return nil
	}
	if next := v.backupsOf(t); next != nil && next.priority == t.priority {
		return next
	}
	return nil
}

// passOnCold gives up a first choice that is too cold for it.
func (r *Router) passOnCold(v *view, req *Request) {
	req.First = nil
	isWarm := func(e entry) bool { return !r.warming(e.node) }
	if remote := v.remoteOf(req.tier); remote != nil && !slices.ContainsFunc(req.tier.fit, isWarm) {
		req.tier = remote
	}
}

// spillIfSlow is for a first choice that may follow latency: that of a policy that follows
// load, or of a member that is alone in its zone. A key stays where it is.
func (r *Router) spillIfSlow(v *view, req *Request, now time.Duration) {
	local := req.First.Meter.Latency()
	if local < leastSlowLatency || !r.config().Policy.FollowsLoad && len(req.tier.fit) > 1 {
		return
	}
	remote := v.remoteOf(req.tier)
	if _, keyed := r.routingKey(req.Key); keyed || remote == nil {
		return
	}
	other := remote.all[rand.IntN(len(remote.all))].node
	latency, measuredAt := other.Meter.Latency(), r.zonesMeasuredAt.Get()
	switch {
	case other.State() != health.Healthy || r.warming(other):
	case latency != 0 && local > slowFactor*latency && rand.N(local) > slowFactor*latency/2, // the rest measures the local one
		now-measuredAt >= time.Second && rand.IntN(picksPerMeasurement) == 0 && r.zonesMeasuredAt.CompareAndSwap(measuredAt, now):
		req.First, req.tier = other, remote
	}
}
