package upstream

import (
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

// admitsUnderLimit decides about new work while the shedder is limiting. It may set r.First.
func (g *core) admitsUnderLimit(r *request) bool {
	criticality := g.limitsOf(r.rules).criticality
	// Refused work should take no turn, or the rotation would be left to chance.
	if !g.shedder.MaySpare(len(g.gate.Rooms()), g.meters) {
		return g.shedder.Admits(criticality)
	}
	spared := func(n *member.Node) bool { return g.shedder.Spares(n.Meter) }
	if r.Session == nil && r.Past == nil && g.router.Pick(&r.Request, g.clock.Now()) != nil {
		return true // try will report the picker's error
	}
	if r.First != nil && spared(r.First) || g.shedder.Admits(criticality) {
		return true
	}
	// A new member is spared too, so it must not get all that the others refuse.
	first := r.First
	better := func(n *member.Node) bool { return spared(n) && n.Meter.Waiting() < first.Meter.Waiting() }
	return r.Session == nil && first != nil && g.router.PickAmong(&r.Request, better, g.clock.Now())
}

func (g *core) refuse() error {
	if g.router.Closed() {
		return ErrClosed
	}
	g.shedder.Refused()
	g.monitor.Overloaded()
	return ErrShed
}

func (g *core) meters(yield func(*load.Meter) bool) {
	for _, room := range g.gate.Rooms() {
		if !yield(room.Meter) {
			return
		}
	}
}

func (g *core) totals() (waiting int, answers int64) {
	for _, room := range g.gate.Rooms() {
		waiting, answers = waiting+room.Meter.Waiting(), answers+room.Meter.Answers()
	}
	return waiting, answers
}
