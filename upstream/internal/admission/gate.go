// Package admission decides whether a member has room for an attempt, and holds the
// requests that wait for room. Whether a member is broken is for package health.
//
// In its types, M is the caller's record of a member. Times are those of a [load.Clock].
package admission

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/base/cacheline"
	"github.com/rota/rota/upstream/internal/load"
)

// Config holds what a gate needs from the rest of its group.
type Config[M any] struct {
	Clock   *load.Clock
	Latency *load.GroupLatency
	Healthy func(M) bool
}

// A Gate admits attempts to the rooms of a group's members. Call Init before any other method.
type Gate[M any] struct {
	cfg       Config[M]
	rooms     atomic.Pointer[[]*Room[M]]
	limited   atomic.Bool // some room has a maximum
	open      atomic.Bool
	bound     atomic.Uint64 // LoadBound, a float64; 0 is none
	vacancies vacancies[M]
	Queue

	// mu orders the changes of limits, and guards the rests. It is never held while
	// waiters are served.
	mu     sync.Mutex
	closed atomic.Bool

	_     cacheline.Pad
	total atomic.Int64 // open leases, counted only for LoadBound
	_     cacheline.Pad
}

// Init prepares a gate with no rooms.
func (g *Gate[M]) Init(cfg Config[M]) {
	g.cfg, g.clock, g.latency = cfg, cfg.Clock, cfg.Latency
	g.rooms.Store(new([]*Room[M]))
	g.named, g.forSeveral, g.levels = map[*Lane]bool{}, map[*Lane]bool{}, map[int]int{}
}

// Configure sets the limits of the whole group, where 0 is none. Those who wait already may go
// on waiting. Call SetRooms afterwards.
func (g *Gate[M]) Configure(maxQueue int, loadBound float64) {
	g.limit.Store(int64(maxQueue))
	if g.bound.Swap(math.Float64bits(loadBound)) == 0 {
		g.recount()
	}
}

// recountEvery is in one member's attempts. The leases that open or end while LoadBound is being
// turned on may be counted wrongly, and a recount ends that.
const recountEvery = 1024

func (g *Gate[M]) recount() {
	var total int
	for _, r := range *g.rooms.Load() {
		total += r.Meter.InFlight()
	}
	g.total.Store(int64(total))
}

// SetRooms replaces the list of rooms, and gives each the maximum that maxOf returns,
// where 0 is none. Call Serve afterwards.
func (g *Gate[M]) SetRooms(rooms []*Room[M], maxOf func(M) int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	limited := false
	for _, r := range rooms {
		most := maxOf(r.Member)
		if limited = limited || most > 0; most != r.Max() {
			r.max.Store(int64(most))
			r.rest.stop()
			g.setLimit(r, nil)
		}
	}
	g.rooms.Store(&rooms)
	g.limited.Store(limited)
	g.open.Store(!limited && !g.Bounded())
}

// Rooms returns the list. Do not change it.
func (g *Gate[M]) Rooms() []*Room[M] { return *g.rooms.Load() }

// Retire is for the room of a member that has been removed.
func (g *Gate[M]) Retire(r *Room[M]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.retired.Store(true)
	r.rest.stopTimer()
}

// Close stops the gate's timers.
func (g *Gate[M]) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed.Store(true)
	for _, r := range *g.rooms.Load() {
		r.rest.stopTimer()
	}
	g.MembersChanged()
}

// setLimit lowers a room's limit, or with nil puts it back to its maximum. It needs g.mu.
// Release that with unlockAndServe.
func (g *Gate[M]) setLimit(r *Room[M], l *limit) {
	r.lowered.Store(l)
	g.free(&r.lane)
	g.vacancies.reset()
}

func (g *Gate[M]) unlockAndServe() {
	g.mu.Unlock()
	g.Serve()
}

// MembersChanged must follow any change to the members, their states or the sessions that they
// keep. It serves nobody, so it may be called under any lock. Call Serve afterwards.
func (g *Gate[M]) MembersChanged() {
	g.vacancies.reset()
	g.recheck.Store(true)
}

// Limited reports whether some member has a maximum.
func (g *Gate[M]) Limited() bool { return g.limited.Load() }

// Open reports whether there is no limit or bound. Enter and Left may then be left out.
func (g *Gate[M]) Open() bool { return g.open.Load() }

// Bounded reports whether there is a LoadBound.
func (g *Gate[M]) Bounded() bool { return g.bound.Load() != 0 }

// OpenLeases returns those of the whole group, if there is a LoadBound.
func (g *Gate[M]) OpenLeases() int { return int(max(g.total.Load(), 0)) }

// UnderBound reports whether a member with this share of the weight may take one more
// lease, beside so many that are open.
func (g *Gate[M]) UnderBound(r *Room[M], share float64, open int) bool {
	return float64(r.Meter.InFlight()) < math.Ceil(float64(open+1)*share*math.Float64frombits(g.bound.Load()))
}

// Enter adds one to a room's load, unless it is full. The number rises by one each time.
func (g *Gate[M]) Enter(r *Room[M]) (number uint64, ok bool) {
	most := r.Max()
	if most > 0 {
		if most, _ = r.Limit(); most == 0 { // to the meter, 0 is no limit
			return 0, false
		}
	}
	number, ok = r.Meter.Enter(most)
	if ok && g.Bounded() {
		if g.total.Add(1); number%recountEvery == 0 {
			g.recount()
		}
	}
	return number, ok
}

// Left follows the meter's Leave. Call Serve afterwards.
func (g *Gate[M]) Left(r *Room[M]) {
	if g.Bounded() {
		g.total.Add(-1)
	}
	g.mayHaveRoom(r)
}

func (g *Gate[M]) mayHaveRoom(r *Room[M]) {
	if g.vacancies.recording() {
		g.vacancies.add(r)
	}
	for ; r != nil; r = r.successor.Load() {
		g.free(&r.lane)
	}
}

// ReturnProbe undoes [Room.TakeProbe]. Call Serve afterwards.
func (g *Gate[M]) ReturnProbe(r *Room[M]) {
	r.probeTaken.Store(false)
	g.mayHaveRoom(r)
}
