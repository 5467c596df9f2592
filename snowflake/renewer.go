package snowflake

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/snowflake/internal/overdue"
)

// A renewer claims a worker in the store, and keeps raising its ceiling so that the
// generator's grant stays ahead of the clock.
type renewer struct {
	g     *Generator
	store Store
	owner string

	longestGrant time.Duration // 0 if the grant does not grow

	// These need no lock: Open, run and close use them one after the other.
	held           entry
	grant          time.Duration // how far ahead of the clock to set the ceiling
	timedOut       map[int]bool  // workers whose record timed out, as when a paused process has it locked
	searchingSince time.Time     // when it last had a worker

	renewal  atomic.Pointer[renewal]
	renewNow chan struct{} // asks run not to wait for its timer

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// A renewal lets callers wait for the end of the renewer's next attempt.
type renewal struct {
	failure error         // of the attempt before
	over    chan struct{} // closed when the attempt ends
}

// storeTimeout bounds one attempt. It ends well within the grant, so that a store
// that hangs is known to be down before Next would have to wait for it.
func (r *renewer) storeTimeout() time.Duration {
	return min(max(r.g.cfg.Grant/2, time.Second), 10*time.Second)
}

func (r *renewer) attempt(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.storeTimeout())
	defer cancel()
	return r.extend(ctx)
}

var errNoAnswer = errors.New("snowflake: the store does not answer")

// claimWorker waits until the store has granted a worker.
func (r *renewer) claimWorker(ctx context.Context) error {
	var waitingFor error
	var latest atomic.Pointer[error] // waitingFor, for the reports
	latest.Store(new(errNoAnswer))
	defer overdue.Report(func() error { return *latest.Load() }, r.g.cfg.OnStoreError)()

	backoff := pause.Backoff{First: time.Millisecond, Longest: 250 * time.Millisecond}
	for {
		err := r.attempt(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || !errors.Is(err, errNoneFree) && !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(err, waitingFor)
		}
		waitingFor = err
		latest.Store(&err)
		if !backoff.Wait(ctx) {
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// longestGrant returns how long the grant may grow. See [Store] for the rule.
func longestGrant(store Store, given Config) time.Duration {
	costly, ok := store.(interface{ LongestGrant() time.Duration })
	if !ok || given.Grant != 0 || given.PinWorker {
		return 0
	}
	return min(costly.LongestGrant(), longest)
}

// run renews the grant until the generator is closed.
func (r *renewer) run() {
	timer := time.NewTimer(r.grant / 4)
	defer timer.Stop()
	backoff := pause.Backoff{First: 10 * time.Millisecond, Longest: min(r.grant/4, time.Second)}
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-timer.C:
		case <-r.renewNow:
		}
		// The grant grows with the generator's age, so a program in a crash loop
		// does not hold many workers.
		if r.renewal.Load().failure == nil {
			r.grant = max(r.grant, min(2*r.grant, r.longestGrant))
		}
		began := time.Now()
		err := r.attempt(r.ctx)
		if took := time.Since(began); err == nil && took > r.g.cfg.Grant {
			err = fmt.Errorf("snowflake: the store took %v, which is longer than the grant", took)
		}
		if r.ctx.Err() != nil {
			return
		}
		close(r.renewal.Swap(&renewal{err, make(chan struct{})}).over)
		if err == nil {
			backoff.Reset()
			r.searchingSince = time.Now()
			timer.Reset(r.grant / 4)
			continue
		}
		r.g.counters.storeErrors.Add(1)
		if r.g.cfg.OnStoreError != nil {
			r.g.cfg.OnStoreError(err)
		}
		timer.Reset(backoff.Next())
	}
}

// publish gives the generator the grant that the store has just confirmed.
//
// A grant for another worker starts above the old grant's ceiling. If the generator
// used two workers in one tick, its IDs would not increase.
func (r *renewer) publish() {
	g, held := r.g, r.held
	for {
		old := g.grant.Load()
		next := g.newGrant(held.worker, old.floor, held.Ceiling)
		next.claim = held.Floor
		if old.ceiling == 0 || old.worker != held.worker || old.claim != held.Floor {
			next.floor = max(held.Floor, old.ceiling)
			if old.ceiling > 0 && old.ceiling >= g.cfg.Layout.tickAt(g.clock.now()) {
				first := *old
				first.next, next = next, &first
			}
		} else {
			next.ceiling = max(next.ceiling, old.ceiling)
		}
		if g.grant.CompareAndSwap(old, next) {
			return
		}
	}
}

// waitForGrant is called when tick is above the grant's ceiling. It returns nil if the
// generator may have a newer grant by now.
func (g *Generator) waitForGrant(spent *grant, tick uint64, now time.Duration) error {
	r := g.renewer
	if r == nil || tick > g.cfg.Layout.lastTick() {
		return g.outOfRange(ErrTimeExhausted, now)
	}
	if spent.next != nil {
		g.grant.CompareAndSwap(spent, spent.next)
		return nil
	}
	current := r.renewal.Load()
	if g.grant.Load() != spent {
		return nil
	}
	if current.failure != nil {
		return fmt.Errorf("%w: %w", ErrNoGrant, current.failure)
	}
	// The last renewal succeeded, so the clock has jumped forward or the process was paused.
	pause.Wake(r.renewNow)
	select {
	case <-current.over:
	case <-time.After(r.storeTimeout()): // the store is ignoring its context
		r.renewal.CompareAndSwap(current, &renewal{errNoAnswer, current.over})
	case <-r.ctx.Done():
	}
	return nil
}

func (r *renewer) close(lastUsed uint64) error {
	r.stop()
	r.running.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), r.storeTimeout())
	defer cancel()
	return r.release(ctx, lastUsed)
}
