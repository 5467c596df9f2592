package attempt

import (
	"runtime"
	"sync/atomic"
)

// A Slot holds one attempt after another, so that leases need not allocate. A lease names its
// attempt by a generation. The zero Slot is ready for its first.
type Slot struct {
	// word is the generation, an even number, plus one while a copy of the lease
	// edits the attempt. Finishing moves on to the next generation, which no copy matches.
	word atomic.Uint64
	// State belongs to whoever has locked or finished the slot, or is about to lease it out.
	State State
	cause cause
}

// A cause names its lease, so that the slot's next lease need not spend time on clearing it.
type cause struct {
	err        error
	generation uint64
}

// Generation returns that of the next attempt.
func (s *Slot) Generation() uint64 { return s.word.Load() }

// Lock gives the caller the attempt, for a moment. It fails if that generation is finished.
func (s *Slot) Lock(generation uint64) bool { return s.claim(generation, generation+1) }

// Unlock follows a Lock that succeeded.
func (s *Slot) Unlock(generation uint64) { s.word.Store(generation) }

// Finish gives the caller the attempt for good. Only one call succeeds.
func (s *Slot) Finish(generation uint64) bool { return s.claim(generation, generation+2) }

func (s *Slot) claim(generation, next uint64) bool {
	for !s.word.CompareAndSwap(generation, next) {
		if s.word.Load()&^1 != generation {
			return false
		}
		runtime.Gosched() // two copies of one lease are in use at this instant
	}
	return true
}

// SetCause says why an attempt failed. The caller must have the attempt.
func (s *Slot) SetCause(generation uint64, err error) { s.cause = cause{err, generation} }

// TakeCause returns that error, or nil. The caller must have the attempt.
func (s *Slot) TakeCause(generation uint64) error {
	c := s.cause
	if s.cause = (cause{}); c.generation != generation {
		return nil
	}
	return c.err
}
