package rota

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/rota/rota/internal/base/cacheline"
)

// A snapshot is an immutable list of at least one node. Pickers keep theirs
// behind an atomic.Pointer, which is nil for the empty list. A pick loads that
// pointer once, so the length it divides by is the length of the list it reads.
type snapshot[T any] struct {
	nodes  []T
	length divisor
}

func newSnapshot[T any](nodes []T) *snapshot[T] {
	if len(nodes) == 0 {
		return nil
	}
	return &snapshot[T]{slices.Clone(nodes), newDivisor(uint64(len(nodes)))}
}

// A divisor takes remainders with two multiplications, which are several times
// cheaper than a 64-bit division on many processors.
type divisor struct {
	n, reciprocal uint64
}

func newDivisor(n uint64) divisor {
	return divisor{n, math.MaxUint64 / n}
}

// remainder returns x % d.n, exactly, for every x.
func (d divisor) remainder(x uint64) uint64 {
	// The reciprocal is at most 1 below 2^64/n, so the quotient is at most 1 low.
	quotient, _ := bits.Mul64(x, d.reciprocal)
	// Take n off, and put it back if that was too much. A branch would be
	// mispredicted whenever other cores take some of the tickets.
	r, borrow := bits.Sub64(x-quotient*d.n, d.n, 0)
	return r + d.n&-borrow
}

// A counter hands out tickets. It has a cache line to itself: a snapshot
// pointer beside it would be torn from every core's cache by every pick.
type counter struct {
	_    cacheline.Pad
	next atomic.Uint64
	_    cacheline.Pad
}

// take returns a ticket that no other caller gets. The counter only grows:
// goroutines that reduced it and stored it back would rewind each other.
func (c *counter) take() uint64 {
	return c.next.Add(1) - 1
}
