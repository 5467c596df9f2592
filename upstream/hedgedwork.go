package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/attempts"
	"github.com/rota/rota/internal/base/panics"
)

// A run is one call of Do's work.
type run[T any] struct {
	lease   Lease[T]
	outcome Outcome
	err     error
	over    bool // it has ended, or has been replaced
}

func newRun[T any](l Lease[T]) *run[T] { return &run[T]{lease: l, outcome: Canceled} }

// hedgedWork is the runs of one piece of work on a lease and on its duplicates.
type hedgedWork[T any] struct {
	work       func(context.Context, T) (Outcome, error)
	ctx        context.Context
	cancel     context.CancelFunc
	duplicates panics.Relay

	mu      sync.Mutex // guards the rest, and each run's state
	running int        // those that may still decide the result
	decided bool
	result  run[T]
}

// runHedged returns the run that succeeded, or else the one that ended last. Only
// that run's lease is still open.
func runHedged[T any](ctx context.Context, first Lease[T], work func(context.Context, T) (Outcome, error)) (result run[T]) {
	r := &hedgedWork[T]{work: work, running: 1}
	r.ctx, r.cancel = context.WithCancel(ctx)
	defer func() {
		if r.cancel(); result.lease.slot == nil { // work has panicked
			r.duplicates.Wait()
			r.result.lease.Done(Canceled)
		}
	}()
	r.run(newRun(first))
	r.duplicates.Wait()
	r.duplicates.Repanic()
	return r.result
}

func (r *hedgedWork[T]) run(this *run[T]) {
	l := this.lease
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	r.duplicates.Go(func() {
		second, _, err := l.Duplicate(ctx)
		if err != nil || !r.join(second) {
			return
		}
		duplicate := newRun(second)
		if second.Replaces() {
			defer time.AfterFunc(attempts.ReplaceAfter, func() { r.replace(this, duplicate, cancel) }).Stop()
		}
		r.run(duplicate)
	})
	defer r.end(this) // also if work panics
	this.outcome, this.err = r.work(ctx, l.Value())
	if this.outcome != Success {
		l.SetError(this.err)
	}
}

// join reports whether a duplicate is still wanted.
func (r *hedgedWork[T]) join(l Lease[T]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.decided {
		l.Done(Canceled)
		return false
	}
	r.running++
	return true
}

// replace cancels a run, if both it and its rescue are still going.
func (r *hedgedWork[T]) replace(original, rescue *run[T], cancelOriginal func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !original.over && !rescue.over {
		original.over = true
		r.running--
		cancelOriginal()
	}
}

func (r *hedgedWork[T]) end(this *run[T]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	replaced := this.over
	if this.over = true; !replaced {
		r.running--
	}
	switch {
	case !r.decided && (this.outcome == Success || r.running == 0 && !replaced):
		r.decided, r.result = true, *this
		r.cancel()
	case this.outcome != Success && (replaced || r.ctx.Err() != nil):
		this.lease.Done(Canceled) // it was interrupted
	default:
		this.lease.Done(this.outcome)
	}
}
