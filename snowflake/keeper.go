package snowflake

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

// A keeper keeps a generator's grant ahead of its clock.
type keeper struct {
	g     *Generator
	store Store
	owner string

	// These belong to Open, then to run, then to close.
	held           entry
	stuck          map[int]bool // workers whose record timed out, as when a paused process has it locked
	searchingSince time.Time    // when it last had a worker

	round atomic.Pointer[round]
	hurry chan struct{}

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// A round is the time until the keeper's next attempt has ended.
type round struct {
	failure error // of the attempt before
	over    chan struct{}
}

// storeTimeout bounds one attempt. It ends well within the grant, so that a store
// that hangs is known to be down before Next would have to wait for it.
func (k *keeper) storeTimeout() time.Duration {
	return min(max(k.g.cfg.Grant/2, time.Second), 10*time.Second)
}

func (k *keeper) attempt(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, k.storeTimeout())
	defer cancel()
	return k.extend(ctx)
}

// first waits for a worker.
func (k *keeper) first(ctx context.Context) error {
	var waitingFor error
	for delay := time.Millisecond; ; delay = min(2*delay, 250*time.Millisecond) {
		err := k.attempt(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || !errors.Is(err, errNoneFree) && !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(err, waitingFor)
		}
		if !pause.For(ctx, delay) {
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
		waitingFor = err
	}
}

func (k *keeper) run() {
	interval := k.g.cfg.Grant / 4
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for retry := time.Duration(0); ; {
		select {
		case <-k.ctx.Done():
			return
		case <-timer.C:
		case <-k.hurry:
		}
		began := time.Now()
		err := k.attempt(k.ctx)
		if took := time.Since(began); err == nil && took > k.g.cfg.Grant {
			err = fmt.Errorf("snowflake: the store took %v, which is longer than the grant", took)
		}
		if k.ctx.Err() != nil {
			return
		}
		close(k.round.Swap(&round{err, make(chan struct{})}).over)
		if err == nil {
			retry, k.searchingSince = 0, time.Now()
			timer.Reset(interval)
			continue
		}
		k.g.tally.storeErrors.Add(1)
		if k.g.cfg.OnStoreError != nil {
			k.g.cfg.OnStoreError(err)
		}
		retry = min(max(2*retry, 10*time.Millisecond), interval, time.Second)
		timer.Reset(pause.Jitter(retry))
	}
}

// publish gives the generator the grant that the store has just confirmed.
//
// A new claim takes over only when the old grant is spent, and above its ceiling.
// Two workers then never share a tick, in which their IDs would be out of order.
func (k *keeper) publish() {
	g, held := k.g, k.held
	for {
		old := g.grant.Load()
		next := g.newGrant(held.worker, old.floor, held.Ceiling)
		if next.claim = held.Floor; old.ceiling == 0 || old.worker != held.worker || old.claim != held.Floor {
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

// outgrow is called when tick is above the grant's ceiling. It returns nil if it
// is worth looking at the generator's grant again.
func (g *Generator) outgrow(spent *grant, tick uint64, now time.Duration) error {
	k := g.keeper
	if k == nil || tick > g.cfg.Layout.lastTick() {
		return g.outOfRange(ErrTimeExhausted, now)
	}
	if spent.next != nil {
		g.grant.CompareAndSwap(spent, spent.next)
		return nil
	}
	current := k.round.Load()
	if g.grant.Load() != spent {
		return nil
	}
	if current.failure != nil {
		return fmt.Errorf("%w: %w", ErrNoGrant, current.failure)
	}
	// The store is well, so the clock has leapt or the process was paused.
	pause.Wake(k.hurry)
	select {
	case <-current.over:
	case <-time.After(k.storeTimeout()): // the store is ignoring its context
		k.round.CompareAndSwap(current, &round{errors.New("snowflake: the store does not answer"), current.over})
	case <-k.ctx.Done():
	}
	return nil
}

func (k *keeper) close(lastUsed uint64) error {
	k.stop()
	k.running.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(k.ctx), k.storeTimeout())
	defer cancel()
	return k.release(ctx, lastUsed)
}
