// Package attempt has what a group knows of one piece of work: how far its latest attempt has
// come, the attempts before that, and the budgets that pay for more. Times are those of a [load.Clock].
package attempt

import (
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/shed"
)

// A State is what the copies of a lease share.
type State struct {
	Key           rota.Key
	Past          *History          // nil for a first attempt
	Waiter        *admission.Waiter // nil unless it waited for room
	Session       *Session          // may be nil
	Class         *Class            // nil unless the work is limited to some members
	StatusAtStart *health.Status
	Began         time.Duration // when the work first asked for a member
	LeasedAt      time.Duration
	Wait          load.Wait
	Ticket        shed.Ticket // while it waits for an answer

	Origin   Origin
	Phase    Phase
	Replaces bool // see upstream.Lease.Replaces
}

// A Session has the fields of upstream.Session.
type Session struct {
	Member string
	Key    rota.Key
	Zone   string
	Client rota.Key
	Backup string
}

// An Origin is how an attempt came to its member.
type Origin uint8

// The origins.
const (
	Picked     Origin = iota // it was the picker's choice
	FellBack                 // it was the fallback's
	Pinned                   // it is where its session belongs
	Duplicated               // the attempt races an earlier one
)

// A Phase is how far an attempt has come.
type Phase uint8

// The phases, in order.
const (
	Probing  Phase = iota // as Awaiting, with the member's probe permit
	Awaiting              // an answer is due
	Exempt                // between Exempt and Expect
	Answered              // Responded was called
	Recorded              // its outcome was recorded when its retry began to wait
	Parked                // as Recorded, and left out of the member's load during that wait
)

// Aside is 1 if the attempt counts as load, and no answer is due.
func (p Phase) Aside() int64 {
	if p > Awaiting && p != Parked {
		return 1
	}
	return 0
}

// Waiting reports whether an answer is due.
func (a *State) Waiting() bool { return a.Phase <= Awaiting }

// Routine reports whether a success would be no news: the attempt is a first one that is not
// timed, on a member that has been healthy throughout.
func (a *State) Routine(now *health.Status) bool {
	return a.Phase == Awaiting && !a.Wait.Sampled && a.Past == nil && a.StatusAtStart == now && now.State == health.Healthy
}

// HasDuplicate reports whether a later attempt races this one.
func (a *State) HasDuplicate() bool { return a.Past != nil && a.Past.later }

// Raced reports whether the attempt is a duplicate or has one.
func (a *State) Raced() bool { return a.Origin == Duplicated || a.HasDuplicate() }
