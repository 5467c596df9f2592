package upstream

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/attempts"
	"github.com/rota/rota/upstream/internal/attempt"
)

// Do calls work with a member, and again with another after Failure, Unreachable
// or Busy, for as long as [Lease.Retry] allows. It returns work's last error,
// wrapped with the reason if there was no retry. Use it for work that is safe to
// repeat, such as a read. For a write, use [Group.Hold] and [Final].
//
// Work returns Success, with the error, for one that is not the member's fault,
// such as "not found". Once ctx has ended, no outcome counts against the member.
//
// With Config.Hedge set, work may run twice at once, on different goroutines, so it
// must guard what it writes. The first success wins and ends the other's context. Do
// returns when both have returned, and their contexts end with it.
func (g *Group[T]) Do(ctx context.Context, key rota.Key, work func(ctx context.Context, value T) (Outcome, error)) error {
	lease, err := g.Acquire(ctx, key)
	if err != nil {
		return err
	}
	last := attempts.Run(ctx, &lease, Canceled, func() attempts.Result[Outcome] {
		if g.settings().budgets.HedgeRatio == 0 {
			outcome, err := work(ctx, lease.Value())
			return resultOf(ctx, outcome, err)
		}
		var final, reached atomic.Bool // the run that says so need not be the last to end
		before, _ := lease.read()
		winner := runHedged(ctx, lease, func(ctx context.Context, value T) (Outcome, error) {
			outcome, err := work(ctx, value)
			if isFinal(err) {
				final.Store(true)
			}
			if outcome != Unreachable {
				reached.Store(true)
			}
			return outcome, err
		})
		if !reached.Load() { // a duplicate counts as an attempt that arrived, which would end RetryFor
			winner.lease.edit(func(a *attempt.State) { a.Past = before.Past })
		}
		if lease = winner.lease; final.Load() && !isFinal(winner.err) {
			winner.err = Final(winner.err)
		}
		return resultOf(ctx, winner.outcome, winner.err)
	})
	lease.Done(last.Outcome)
	return last.Cause()
}

// Hold is [Group.Do] for work that opens something, such as a connection, or that writes.
// After a Success with no error the lease stays open, has responded, and is the caller's to
// end. With an error there is no lease. Hold never runs two attempts at once.
func (g *Group[T]) Hold(ctx context.Context, key rota.Key, open func(context.Context, T) (Outcome, error)) (Lease[T], error) {
	lease, err := g.Acquire(ctx, key)
	if err != nil {
		return Lease[T]{}, err
	}
	last := attempts.Run(ctx, &lease, Canceled, func() attempts.Result[Outcome] {
		outcome, err := open(ctx, lease.Value())
		return resultOf(ctx, outcome, err)
	})
	if last.Outcome == Success && last.Err == nil {
		lease.Responded()
		return lease, nil
	}
	lease.Done(last.Outcome)
	return Lease[T]{}, cmp.Or(last.Cause(), context.Canceled)
}

// Final marks the error of work that must not be repeated, such as a write that may have
// arrived. [Group.Do] and [Group.Hold] then count its outcome, try no other member, and
// return err. It cannot undo a hedge that has begun. Final(nil) is nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFinal(err error) bool {
	_, final := errors.AsType[finalError](err)
	return final
}

func resultOf(ctx context.Context, o Outcome, err error) attempts.Result[Outcome] {
	r := attempts.Result[Outcome]{Outcome: o, Err: err, Again: o != Success && o != Canceled}
	if final, ok := err.(finalError); ok { //nolint:errorlint // Only the outermost mark can be taken off.
		r.Err = final.error
	}
	if isFinal(err) {
		r.Again = r.Again && ctx.Err() != nil // then the loop ends, and blames nobody
	}
	return r
}
