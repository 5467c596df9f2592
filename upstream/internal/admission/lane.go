package admission

import "sync/atomic"

// A Lane holds the waiters for one member, for one of several, or for any. It is looked at only when
// such a member may have room, so a lane that cannot move costs nothing. The zero Lane is empty.
type Lane struct {
	waiters waiters
	length  atomic.Int32   // with any that are being passed over
	freed   atomic.Bool    // it is in Queue.freed
	anyOf   map[*Lane]bool // the lanes of its members, if it has several; never changes
}

// LaneForAny returns a lane for those who wait for any of the members that have these lanes.
func LaneForAny(members []*Lane) *Lane {
	l := &Lane{anyOf: make(map[*Lane]bool, len(members))}
	for _, m := range members {
		l.anyOf[m] = true
	}
	return l
}

// before is the order of service.
func (w *Waiter) before(other *Waiter) bool {
	switch {
	case w.Criticality != other.Criticality:
		return w.Criticality > other.Criticality
	case w.late != other.late:
		return other.late
	case w.late: // the newest has the best chance
		return w.number > other.number
	default:
		return w.number < other.number
	}
}

// These three are heaps, for package container/heap.
type (
	waiters []*Waiter // in the order of service
	lanes   []*Lane   // in the order of their first waiters
	reviews []*Waiter // late ones, by when they will have outstayed the others
)

func (h waiters) Len() int           { return len(h) }
func (h waiters) Less(i, j int) bool { return h[i].before(h[j]) }
func (h waiters) Swap(i, j int)      { h[i], h[j], h[i].index, h[j].index = h[j], h[i], j, i }
func (h *waiters) Push(w any)        { w.(*Waiter).index, *h = len(*h), append(*h, w.(*Waiter)) }
func (h *waiters) Pop() any          { return pop(h) }

func (h lanes) Len() int           { return len(h) }
func (h lanes) Less(i, j int) bool { return h[i].waiters[0].before(h[j].waiters[0]) }
func (h lanes) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *lanes) Push(l any)        { *h = append(*h, l.(*Lane)) }
func (h *lanes) Pop() any          { return pop(h) }

func (h reviews) Len() int           { return len(h) }
func (h reviews) Less(i, j int) bool { return h[i].outstaysAt < h[j].outstaysAt }
func (h reviews) Swap(i, j int)      { h[i], h[j], h[i].reviewIndex, h[j].reviewIndex = h[j], h[i], j, i }
func (h *reviews) Push(w any)        { w.(*Waiter).reviewIndex, *h = len(*h), append(*h, w.(*Waiter)) }
func (h *reviews) Pop() any          { return pop(h) }

func pop[S ~[]*E, E any](s *S) *E {
	last := len(*s) - 1
	e := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	return e
}
