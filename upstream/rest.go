package upstream

import "time"

// A rest lowers a member's MaxInFlight for a moment. It is immutable.
type rest struct{ maxInFlight int }

// beginRest gives n no work for the given time, and then one attempt at a time for as
// long again. A later rest replaces this one.
func (g *Group[T]) beginRest(n *Node[T], length time.Duration) {
	closed := &rest{0}
	n.rest.Store(closed)
	time.AfterFunc(length, func() {
		oneMore := &rest{min(n.InFlight()+1, g.cfg.MaxInFlight)}
		g.replaceRest(n, closed, oneMore)
		time.AfterFunc(length, func() { g.replaceRest(n, oneMore, nil) })
	})
}

func (g *Group[T]) replaceRest(n *Node[T], old, next *rest) {
	if n.rest.CompareAndSwap(old, next) {
		g.gate.vacancies.reset()
		g.serveWaiters()
	}
}
