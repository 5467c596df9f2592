package upstream

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/rota/rota/internal/base/redact"
)

// SetError says why the attempt failed. If the lease then ends in Failure, Unreachable or
// Busy, err's text becomes the member's [Stats.LastError]. So call it before Done or Retry.
// [Group.Do] and [Group.Hold] call it for you.
func (l Lease[T]) SetError(err error) {
	if err != nil {
		l.edit(func(*leaseState) { l.slot.cause = cause{err, l.generation} })
	}
}

// A cause is what SetError was given. It names its lease, so that the slot's next lease
// need not spend time on clearing it.
type cause struct {
	err        error
	generation uint64
}

// takeCause returns nil unless the lease has an error that o holds against the member.
// The caller must have claimed the slot.
func (l Lease[T]) takeCause(o Outcome) error {
	c := l.slot.cause
	if l.slot.cause = (cause{}); c.generation != l.generation || o == Success || o == Canceled {
		return nil
	}
	return c.err
}

// recordWithCause is apart from Done, to keep the path of a success short.
func (l Lease[T]) recordWithCause(o Outcome) {
	n := l.listing.node
	n.setLastError(l.takeCause(o))
	l.slot.group.recordOutcome(n, &l.slot.attempt, o)
}

// A lastError is immutable. It keeps only text, since an error can hold on to a whole request.
type lastError struct {
	text string
	at   time.Time
}

// setLastError ignores nil. It must come before the change of state that err causes, so
// that the event has it.
func (n *Node[T]) setLastError(err error) {
	if err != nil {
		n.failed.Store(&lastError{errorText(err), time.Now()})
	}
}

func (n *Node[T]) lastError() (text string, at time.Time) {
	if e := n.failed.Load(); e != nil {
		return e.text, e.at
	}
	return "", time.Time{}
}

// maxErrorBytes has room for a certificate's error with a few host names.
const maxErrorBytes = 300

// errorText returns one short line of valid UTF-8. A member may have chosen the words.
func errorText(err error) string {
	const cut = "…"
	text := redact.Text(fmt.Sprint(err)) // Sprint survives a panic in Error, as of a nil pointer
	var line strings.Builder
	for _, r := range text {
		if !unicode.IsPrint(r) {
			r = ' '
		}
		if line.Len()+len(string(r)) > maxErrorBytes-len(cut) {
			return line.String() + cut
		}
		line.WriteRune(r)
	}
	return line.String()
}
