package upstream

import "fmt"

// An Outcome is how an attempt ended.
type Outcome int

// The outcomes. Failure, Unreachable and Busy count against the member.
const (
	Success     Outcome = iota // the member did the work, whatever the answer meant to the caller
	Failure                    // the member may have received the work, and failed it
	Unreachable                // nothing was sent
	Canceled                   // the caller gave up: not the member's fault
	Busy                       // the member declined the work for lack of room, as with HTTP 429
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if o < Success || o > Busy {
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
	return [...]string{"success", "failure", "unreachable", "canceled", "busy"}[o]
}
