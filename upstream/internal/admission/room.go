package admission

import (
	"sync/atomic"

	"github.com/rota/rota/upstream/internal/load"
)

// A Room is one member's places for attempts. Set its exported fields before it is used.
type Room[M any] struct {
	Meter  *load.Meter
	Member M

	max        atomic.Int64          // 0 is none
	lowered    atomic.Pointer[limit] // nil while the maximum applies
	probeTaken atomic.Bool
	rested     atomic.Bool // it has rested, and no new work has succeeded since
	retired    atomic.Bool
	successor  atomic.Pointer[Room[M]]

	rest rest // guarded by Gate.mu
	lane Lane
}

// A limit is immutable.
type limit struct {
	leases int
	reason string
}

// Lane returns the lane of the requests that wait for this member.
func (r *Room[M]) Lane() *Lane { return &r.lane }

// Awaited reports whether some request waits for just this member.
func (r *Room[M]) Awaited() bool { return r.lane.length.Load() > 0 }

// SetSuccessor names the room that has taken over r's meter. A lease that ends in r makes room there.
func (r *Room[M]) SetSuccessor(next *Room[M]) { r.successor.Store(next) }

// Max returns the most leases that the member is set to take, or 0 for any number.
func (r *Room[M]) Max() int { return int(r.max.Load()) }

// Limit returns the most leases that the member may have now, and why. The reason is ""
// if there is no limit.
func (r *Room[M]) Limit() (leases int, reason string) {
	if l := r.lowered.Load(); l != nil {
		return l.leases, l.reason
	}
	if leases = r.Max(); leases > 0 {
		reason = "MaxInFlight"
	}
	return leases, reason
}

// Scarce reports whether over half of the member's places are taken.
func (r *Room[M]) Scarce() bool { return r.Max() > 0 && 2*r.Meter.InFlight() > r.Max() }

// Full reports whether the member is at its limit.
func (r *Room[M]) Full() bool {
	leases, reason := r.Limit()
	return reason != "" && r.Meter.InFlight() >= leases
}

// TakeProbe takes the permit that lets a probing member have one attempt at a time.
func (r *Room[M]) TakeProbe() bool { return r.probeTaken.CompareAndSwap(false, true) }

// ProbeTaken reports whether an attempt holds that permit.
func (r *Room[M]) ProbeTaken() bool { return r.probeTaken.Load() }
