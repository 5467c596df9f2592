// Package attempts has the loop that tries a piece of work on one member after another.
// Package upstream uses it too, so a lease and an outcome are type parameters here.
package attempts

import (
	"context"
	"errors"
	"time"
)

// A Lease is an upstream.Lease, with O as upstream.Outcome.
type Lease[L, O any] interface {
	SetError(error)
	Done(O)
	Retry(context.Context, O) (L, error)
}

// ReplaceAfter is how long a rescue runs beside the attempt that it replaces; see upstream.Lease.Replaces.
// A member that refuses it does so sooner.
const ReplaceAfter = 50 * time.Millisecond

// A Result is how an attempt ended.
type Result[O any] struct {
	Outcome O
	Err     error
	Again   bool // another member might do better, and it is safe to ask one

	Refusal error // set by Run: why there was no other attempt after all
}

// Run calls try with *lease, and with each retry's lease in its place, until an attempt
// asks for no other or can have none. The last lease is left open, except after a panic.
// Once ctx has ended, a failure is not the member's, and its outcome becomes canceled.
func Run[L Lease[L, O], O comparable](ctx context.Context, lease *L, canceled O, try func() Result[O]) (last Result[O]) {
	returned := false
	defer func() {
		if !returned {
			(*lease).Done(canceled)
		}
	}()
	for {
		var success O
		if last = try(); last.Outcome != success {
			(*lease).SetError(last.Err)
		}
		if !last.Again {
			break
		}
		if last.Refusal = Ended(ctx); last.Refusal != nil {
			last.Outcome = canceled
			break
		}
		if *lease, last.Refusal = (*lease).Retry(ctx, last.Outcome); last.Refusal != nil {
			break
		}
	}
	returned = true
	return last
}

// Ended is ctx.Err, except that it does not lag behind the deadline. A dial or a read with
// the same deadline can fail a moment before the context's own timer fires.
func Ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// Cause returns the attempt's error, with the reason why there was no other attempt.
func (r Result[O]) Cause() error {
	if r.Refusal == nil || errors.Is(r.Err, r.Refusal) {
		return r.Err
	}
	return errors.Join(r.Err, r.Refusal)
}
