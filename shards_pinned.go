//go:build !purego

package rota

import (
	"runtime"
	_ "unsafe" // for go:linkname

	"github.com/rota/rota/internal/base/cacheline"
)

// procPin returns the number of the current processor (the scheduler's P) and
// keeps the goroutine on it until procUnpin. The runtime keeps both available
// to linkname; the purego tag builds without them.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// shards is a ticket counter for each processor.
type shards struct {
	owned []shard
	// shared gives each shard its first ticket, which staggers them, and serves
	// the processors that appear if GOMAXPROCS grows past len(owned).
	shared counter
}

// A shard is touched only by the goroutine pinned to its processor.
type shard struct {
	next    uint64
	started bool
	_       [cacheline.Size - 9]byte
}

func (s *shards) init(start uint64) {
	s.owned = make([]shard, max(runtime.GOMAXPROCS(0), runtime.NumCPU()))
	s.shared.next.Store(start)
}

// take returns the current processor's next ticket. Pinning makes the plain
// increment exclusive, in a way that the race detector cannot see.
//
//go:norace
func (s *shards) take() uint64 {
	p := procPin()
	if p >= len(s.owned) {
		procUnpin()
		return s.shared.take()
	}
	own := &s.owned[p]
	if !own.started {
		own.next, own.started = s.shared.take(), true
	}
	ticket := own.next
	own.next++
	procUnpin()
	return ticket
}
