package member

import (
	"sync/atomic"
	"time"
)

// A Hang is the finding that a member has stopped answering. It is immutable.
type Hang struct {
	Since    time.Duration // when the silence began
	At       time.Duration // it holds for the attempts that were sent until then
	Sure     bool          // it does not rest on so few attempts that those may just be slow
	Repeated bool          // it was found before, and a later attempt has had no answer either
}

// IsRepeated takes a nil h too.
func (h *Hang) IsRepeated() bool { return h != nil && h.Repeated }

// Hang returns nil unless the member has been found to hang, and has not answered since.
func (n *Node) Hang() *Hang { return n.hang.Load() }

// SetHang replaces the finding, and announces that. h may be nil.
func (n *Node) SetHang(h *Hang) {
	if n.hang.Load() != h {
		n.hang.Store(h)
		n.announceChange()
	}
}

// A Watchlist passes the members that get attempts to the one goroutine that watches them.
// It takes no lock and does not allocate. The zero Watchlist is empty.
type Watchlist struct{ top atomic.Pointer[Node] }

// Watched reports whether n has been added to a list, and not released since.
func (n *Node) Watched() bool { return n.watched.Load() }

// Add does nothing if n is watched already.
func (l *Watchlist) Add(n *Node) {
	for added := n.watched.Swap(true); !added; added = l.top.CompareAndSwap(n.nextWatched, n) {
		n.nextWatched = l.top.Load()
	}
}

// Take empties the list. Its members stay watched.
func (l *Watchlist) Take() (nodes []*Node) {
	for n := l.top.Swap(nil); n != nil; n, n.nextWatched = n.nextWatched, nil {
		nodes = append(nodes, n)
	}
	return nodes
}

// Release lets a member that has been taken be added again.
func (*Watchlist) Release(n *Node) { n.watched.Store(false) }
