package upstream

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/cacheline"
	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
)

// A leaseState is what the copies of a lease share.
type leaseState struct {
	key           rota.Key
	past          *pastAttempt      // the attempt before it, if this is a retry
	waiter        *admission.Waiter // nil unless it waited for room
	session       *Session          // nil unless it came from AcquireSession
	statusAtStart *health.Status
	leasedAt      time.Duration
	wait          load.Wait

	origin origin
	phase  phase
}

// An origin is how an attempt came to its member.
type origin uint8

const (
	picked     origin = iota // it was the picker's choice
	fellBack                 // it was the fallback's
	pinned                   // the caller named it
	duplicated               // the attempt races an earlier one
)

// A phase is how far an attempt has come.
type phase uint8

const (
	probing  phase = iota // as awaiting, with the member's probe permit
	awaiting              // an answer is due
	exempt                // between Exempt and Expect
	answered              // Responded was called
	recorded              // its outcome was recorded when its retry began to wait
	parked                // as recorded, and left out of the member's load during that wait
)

// open is 1 if an answer is due.
func (p phase) open() int64 {
	if p <= awaiting {
		return 1
	}
	return 0
}

// aside is 1 if the attempt counts as load, and no answer is due.
func (p phase) aside() int64 {
	if p > awaiting && p != parked {
		return 1
	}
	return 0
}

func (a *leaseState) waiting() bool { return a.phase <= awaiting }

// routine reports whether a success would be no news: the attempt is a first one that is not
// timed, on a member that has been healthy throughout.
func (a *leaseState) routine(now *health.Status) bool {
	return a.phase == awaiting && !a.wait.Sampled && a.past == nil && a.statusAtStart == now && now.State == health.Healthy
}

// hasDuplicate reports whether a later attempt races this one.
func (a *leaseState) hasDuplicate() bool { return a.past != nil && a.past.later }

func (a *leaseState) raced() bool { return a.origin == duplicated || a.hasDuplicate() }

func (a *leaseState) keyHash() uint64 {
	hash, _ := a.key.Hash()
	return hash
}

// A slot holds one attempt after another, so that leases need not allocate.
type slot[T any] struct {
	// state is the generation, an even number, plus one while a copy of the lease
	// edits the attempt. Finishing moves on to the next generation, which no copy matches.
	state   atomic.Uint64
	attempt leaseState
	group   *Group[T] // never changes
	cause   cause
	_       cacheline.Pad
}

// claim moves the slot from a generation to a state in which the caller alone
// has the attempt. It fails if that generation is over.
func (s *slot[T]) claim(generation, next uint64) bool {
	if s == nil {
		return false
	}
	for !s.state.CompareAndSwap(generation, next) {
		if s.state.Load()&^1 != generation {
			return false
		}
		runtime.Gosched() // two copies of one lease are in use at this instant
	}
	return true
}
