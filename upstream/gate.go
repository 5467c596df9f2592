package upstream

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/cacheline"
)

// A gate decides whether a member has room for an attempt, and holds the requests
// that wait for room.
type gate[T any] struct {
	maxInFlight int
	loadBound   float64
	waiters     queue[T]
	vacancies   vacancies[T]

	_     cacheline.Pad
	total atomic.Int64 // open leases, counted only for loadBound
	_     cacheline.Pad
}

func (g *gate[T]) init(cfg Config[T], tooLate func(deadline time.Time) bool) {
	g.maxInFlight, g.loadBound = cfg.MaxInFlight, cfg.LoadBound
	g.waiters.limit, g.waiters.tooLate = cfg.MaxQueue, tooLate
}

func (g *gate[T]) full(n *Node[T]) bool { return g.maxInFlight > 0 && n.InFlight() >= g.limit(n) }

// limit returns the most leases that n may have, in a group with a MaxInFlight.
func (g *gate[T]) limit(n *Node[T]) int {
	if r := n.rest.Load(); r != nil {
		return r.maxInFlight
	}
	return g.maxInFlight
}

func (g *gate[T]) bounded() bool { return g.loadBound != 0 }

// underBound reports whether n may take one more lease under the load bound. Its
// share is its part of tierWeight.
func (g *gate[T]) underBound(n *Node[T], tierWeight float64) bool {
	share := float64(g.total.Load()+1) * float64(n.Weight()) / tierWeight
	return float64(n.InFlight()) < math.Ceil(share*g.loadBound)
}

// enter adds one to n's load, unless it is full. The number rises by one each time.
func (g *gate[T]) enter(n *Node[T]) (number uint64, ok bool) {
	var limit int
	if g.maxInFlight > 0 {
		if limit = g.limit(n); limit == 0 { // to the meter, 0 is no limit
			return 0, false
		}
	}
	number, ok = n.meter.Enter(limit)
	if ok && g.bounded() {
		g.total.Add(1)
	}
	return number, ok
}

// leave takes one from n's load.
func (g *gate[T]) leave(n *Node[T], succeeded bool) {
	n.meter.Leave(succeeded)
	if g.bounded() {
		g.total.Add(-1)
	}
	if g.vacancies.recording() {
		g.vacancies.add(n)
	}
}

// takeProbe takes the permit that lets a probing member have one attempt at a time.
func (g *gate[T]) takeProbe(n *Node[T]) bool { return n.probeTaken.CompareAndSwap(false, true) }

func (g *gate[T]) returnProbe(n *Node[T]) {
	n.probeTaken.Store(false)
	if g.vacancies.recording() {
		g.vacancies.add(n)
	}
}
