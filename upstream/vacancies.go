package upstream

import (
	"slices"
	"sync"
	"sync/atomic"
)

// After this many releases with no moment at which all members were full, the
// group is no longer saturated. Recording stops, so that releases take no lock.
const maxReleases = 64

// vacancies lets a saturated group refuse a request, or find its one free place,
// without looking at every member. Once a search has found all members full, each
// release records its member here. Only those members can have room.
type vacancies[T any] struct {
	// These are written under mu, and read without it by every lease.
	isRecording atomic.Bool
	isNone      atomic.Bool

	mu        sync.Mutex // guards the rest
	round     uint64     // rises with each reset
	confirmed bool       // a search made during this round found all members full
	lowest    standard   // the lowest standard of that search
	nodes     []*Node[T]
	releases  int // since all members were last full
}

func (v *vacancies[T]) recording() bool { return v.isRecording.Load() }

// none reports whether every member is known to be full.
func (v *vacancies[T]) none() bool { return v.isNone.Load() }

// startRecording returns the round to confirm.
func (v *vacancies[T]) startRecording() (round uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.isRecording.Store(true)
	return v.round
}

// confirm says that a search which began after startRecording found no room.
func (v *vacancies[T]) confirm(round uint64, lowest standard) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if round == v.round {
		v.confirmed, v.lowest = true, lowest
	}
}

// add records that n may have room. If n is removed, the room may belong to a new
// node that took over its meter, and only a full search can find that one.
func (v *vacancies[T]) add(n *Node[T]) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.isNone.Store(false)
	if v.releases++; v.releases > maxReleases || !v.recording() || n.state() == Removed {
		v.resetLocked()
	} else if !slices.Contains(v.nodes, n) {
		v.nodes = append(v.nodes, n)
	}
}

// list returns the members that have room, if they are known.
func (v *vacancies[T]) list(gate *gate[T]) (nodes []*Node[T], lowest standard, known bool) {
	if !v.recording() {
		return nil, 0, false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.confirmed {
		return nil, 0, false
	}
	v.nodes = slices.DeleteFunc(v.nodes, func(n *Node[T]) bool { return gate.full(n) || !n.meets(n.state(), v.lowest) })
	if len(v.nodes) == 0 {
		v.releases = 0
		v.isNone.Store(true)
	}
	return slices.Clone(v.nodes), v.lowest, true
}

// reset forgets what is known. Call it after any change to the members or their states.
func (v *vacancies[T]) reset() {
	if v.recording() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.resetLocked()
	}
}

func (v *vacancies[T]) resetLocked() {
	v.round++
	v.confirmed, v.nodes, v.releases = false, nil, 0
	v.isNone.Store(false)
	v.isRecording.Store(false)
}
