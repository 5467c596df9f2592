package snowflake

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Open returns a generator whose IDs no other generator on the same store and
// space can repeat, whatever becomes of processes and clocks. It claims a free
// worker of cfg.Datacenter, or cfg.Worker if cfg.PinWorker is set, and waits under
// ctx if there is none. The context bounds only this call.
//
// The store grants the worker for a span of ticks before any is used, and the
// generator extends that grant in the background. If it cannot, Next returns
// [ErrNoGrant] from the grant's end until it can. Close the generator when done.
func Open(ctx context.Context, store Store, cfg Config) (*Generator, error) {
	g, err := newGenerator(cfg)
	switch {
	case err != nil:
		return nil, err
	case store == nil:
		return nil, errors.New("snowflake: the store is nil")
	case cfg.Worker != 0 && !cfg.PinWorker:
		return nil, fmt.Errorf("snowflake: Worker is %d, but the store chooses the worker unless PinWorker is set", cfg.Worker)
	}
	g.grant.Store(new(grant))
	k := &keeper{g: g, store: store, owner: rand.Text(), hurry: make(chan struct{}, 1), searchingSince: time.Now()}
	var waitingFor error
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if err = k.extend(ctx); err == nil {
			break
		}
		if !errors.Is(err, errNoneFree) {
			return nil, errors.Join(err, waitingFor)
		}
		select {
		case <-time.After(pause):
			waitingFor = err
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
	g.keeper = k
	k.round.Store(&round{over: make(chan struct{})})
	k.ctx, k.stop = context.WithCancel(context.WithoutCancel(ctx))
	k.running.Go(k.run)
	return g, nil
}

// A keeper keeps a generator's grant ahead of its clock.
type keeper struct {
	g     *Generator
	store Store
	owner string

	// These belong to Open, then to run, then to close.
	held           entry
	searchingSince time.Time // when it last had a worker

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
		ctx, cancel := context.WithTimeout(k.ctx, k.storeTimeout())
		err := k.extend(ctx)
		cancel()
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
		timer.Reset(retry/2 + mathrand.N(retry/2))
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
			if old.ceiling > 0 && old.ceiling >= uint64(max(g.clock.now(), 0)/g.cfg.Layout.Tick) {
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
	round := k.round.Load()
	if g.grant.Load() != spent {
		return nil
	}
	if round.failure != nil {
		return fmt.Errorf("%w: %w", ErrNoGrant, round.failure)
	}
	// The store is well, so the clock has leapt or the process was paused.
	select {
	case k.hurry <- struct{}{}:
	default:
	}
	select {
	case <-round.over:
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
