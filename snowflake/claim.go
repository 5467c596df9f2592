package snowflake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/snowflake/internal/record"
)

var errNoneFree = errors.New("snowflake: no worker is free")

// era is how far behind the clock a record must be to suggest that the clock,
// rather than the record, may be wrong.
const era = 30 * 24 * time.Hour

// extend raises the ceiling of the worker that the keeper holds, or else claims
// one, and hands the result to the generator.
func (k *keeper) extend(ctx context.Context) error {
	target, found := k.held, k.held.raw != nil
	for empty, lost := false, 0; ; found, lost = false, lost+1 {
		record.BackOff(ctx, lost)
		if !found {
			c, err := loadWorkers(ctx, k.store, k.g.cfg)
			if err != nil {
				return err
			}
			if target, err = k.choose(c); err != nil {
				clear(k.stuck)
				return err
			}
			empty = c.records == 0
		}
		if target.Owner != k.owner {
			target.Owner, target.Floor = k.owner, target.Ceiling
		}
		wanted := min(k.g.reach(k.g.clock.now()+k.g.cfg.Grant), k.g.cfg.Layout.lastTick())
		target.Ceiling = max(target.Ceiling, wanted)
		if written, err := k.write(ctx, target); err != nil {
			k.stuck[target.worker] = errors.Is(err, context.DeadlineExceeded)
			return err
		} else if !written {
			continue
		}
		if empty { // somebody with another layout may have found it empty too
			if _, err := loadWorkers(ctx, k.store, k.g.cfg); err != nil {
				k.held = entry{}
				return err
			}
		}
		k.publish()
		return nil
	}
}

// write replaces the record that e was read from with e, which is then the one held.
func (k *keeper) write(ctx context.Context, e entry) (written bool, err error) {
	cfg, old := k.g.cfg, e.raw
	e.Layout, e.Revision = cfg.Layout.stored(), e.Revision+1
	e.raw = record.Encode(e.workerRecord)
	if err = ctx.Err(); err == nil {
		written, err = k.store.CompareAndSwap(ctx, cfg.Space, workerKey(cfg.Datacenter, e.worker), old, e.raw)
	}
	if err != nil {
		return false, fmt.Errorf("snowflake: writing to the store: %w", err)
	}
	if written {
		k.held = e
	}
	return written, nil
}

// choose returns the worker to claim or go on with.
func (k *keeper) choose(c census) (entry, error) {
	cfg, workers, now := k.g.cfg, c.workers, max(k.g.clock.now(), 0)
	tick, count := cfg.Layout.tickAt(now), int(mask(cfg.Layout.WorkerBits))
	free := func(e entry) bool { return (e.raw == nil || e.Ceiling < tick) && (cfg.PinWorker || !k.stuck[e.worker]) }
	named := func(worker int) entry {
		e := workers[worker]
		e.worker = worker
		return e
	}

	var best entry // the free one with the highest ceiling
	var present int
	longAgo := cfg.Layout.tickAt(now - era)
	for _, e := range workers {
		if e.Owner == k.owner {
			return e, nil
		}
		if e.Ceiling >= longAgo || e.Ceiling == 0 {
			present++
		}
		if free(e) && (best.raw == nil || e.Ceiling > best.Ceiling || e.Ceiling == best.Ceiling && e.worker < best.worker) {
			best = e
		}
	}
	if cfg.PinWorker {
		if e := named(cfg.Worker); !free(e) {
			return e, fmt.Errorf("%w: worker %d is granted until %s", errNoneFree, e.worker, cfg.Layout.timeOf(e.Ceiling+1).Format(time.RFC3339))
		}
		return named(cfg.Worker), nil
	}
	if e := named(k.held.worker); k.held.raw != nil && free(e) {
		return e, nil // the store may have lost the record that protects its IDs
	}
	if best.raw != nil && (best.Ceiling >= longAgo || best.Ceiling == 0) {
		return best, nil
	}

	// A program that crashes over and over, with a clock years ahead, would spoil
	// one more worker at each start. Records from long ago are the only sign of
	// that. So they are taken last, and past half of the workers it first waits for
	// a grant, in which time a crashed predecessor's worker comes free.
	if c.oldest < longAgo && present > count/2 && time.Since(k.searchingSince) <= cfg.Grant+cfg.Borrow+cfg.Layout.Tick {
		return best, fmt.Errorf("%w yet: some records are over 30 days behind this clock", errNoneFree)
	}
	for worker := 0; worker <= min(count, len(workers)+len(k.stuck)); worker++ {
		if e := named(worker); e.raw == nil && free(e) {
			return e, nil
		}
	}
	if best.raw == nil {
		return best, fmt.Errorf("%w: all %d of datacenter %d are granted beyond this clock's %s",
			errNoneFree, len(workers), cfg.Datacenter, cfg.Layout.Epoch.Add(now).Format(time.RFC3339))
	}
	return best, nil
}

// release lowers the ceiling to the last tick that was used.
func (k *keeper) release(ctx context.Context, lastUsed uint64) error {
	for e := k.held; e.Owner == k.owner; {
		e.Owner, e.Ceiling = "", min(max(lastUsed, e.Floor), e.Ceiling)
		if written, err := k.write(ctx, e); written || err != nil {
			return err
		}
		c, err := loadWorkers(ctx, k.store, k.g.cfg)
		if err != nil {
			return err
		}
		e = c.workers[e.worker]
	}
	return nil
}
