package snowflake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/snowflake/internal/record"
)

var errNoneFree = errors.New("snowflake: no worker is free")

// A record that is more than staleRecordAge behind the clock may mean that the clock is
// far ahead. A month is longer than a worker usually stays unused, and much shorter
// than a mistake in the year.
const staleRecordAge = 30 * 24 * time.Hour

// extend raises the ceiling of the worker that the renewer holds, or else claims
// one, and hands the result to the generator.
func (r *renewer) extend(ctx context.Context) error {
	target, found := r.held, r.held.raw != nil
	var empty bool // the space had no record
	var contention record.Contention
	for {
		if !found {
			c, err := loadWorkers(ctx, r.store, r.g.cfg)
			if err != nil {
				return err
			}
			if target, err = r.choose(c); err != nil {
				clear(r.timedOut)
				return err
			}
			empty = c.records == 0
		}
		if target.Owner != r.owner {
			target.Owner, target.Floor = r.owner, target.Ceiling
		}
		wanted := min(r.g.latestTickAt(r.g.clock.now()+r.grant), r.g.cfg.Layout.lastTick())
		target.Ceiling = max(target.Ceiling, wanted)
		if written, err := r.write(ctx, target); err != nil {
			r.timedOut[target.worker] = errors.Is(err, context.DeadlineExceeded)
			return err
		} else if !written {
			found = false
			contention.Lost(ctx)
			continue
		}
		if empty { // a generator with another layout may have written its first record at the same time
			if _, err := loadWorkers(ctx, r.store, r.g.cfg); err != nil {
				r.held = entry{}
				return err
			}
		}
		r.publish()
		return nil
	}
}

// write stores e, if its record is unchanged since it was read. The renewer then holds e.
func (r *renewer) write(ctx context.Context, e entry) (written bool, err error) {
	cfg, old := r.g.cfg, e.raw
	e.Layout, e.Revision = cfg.Layout.stored(), e.Revision+1
	e.raw = record.Encode(e.workerRecord)
	if err = ctx.Err(); err == nil {
		written, err = r.store.CompareAndSwap(ctx, cfg.Space, workerKey(cfg.Datacenter, e.worker), old, e.raw)
	}
	if err != nil {
		return false, fmt.Errorf("snowflake: writing to the store: %w", err)
	}
	if written {
		r.held = e
	}
	return written, nil
}

// choose returns the worker to claim or go on with.
func (r *renewer) choose(c spaceRecords) (entry, error) {
	cfg, workers, now := r.g.cfg, c.workers, max(r.g.clock.now(), 0)
	tick, count := cfg.Layout.tickAt(now), int(mask(cfg.Layout.WorkerBits))
	free := func(e entry) bool {
		return (e.raw == nil || e.Ceiling < tick) && (cfg.PinWorker || !r.timedOut[e.worker])
	}
	entryOf := func(worker int) entry {
		e := workers[worker]
		e.worker = worker
		return e
	}

	var best entry // the free one with the highest ceiling
	var recent int
	staleBefore := cfg.Layout.tickAt(now - staleRecordAge)
	for _, e := range workers {
		if e.Owner == r.owner {
			return e, nil
		}
		if e.Ceiling >= staleBefore || e.Ceiling == 0 {
			recent++
		}
		if free(e) && (best.raw == nil || e.Ceiling > best.Ceiling || e.Ceiling == best.Ceiling && e.worker < best.worker) {
			best = e
		}
	}
	if cfg.PinWorker {
		if e := entryOf(cfg.Worker); !free(e) {
			return e, fmt.Errorf("%w: worker %d is granted until %s", errNoneFree, e.worker, cfg.Layout.timeOf(e.Ceiling+1).Format(time.RFC3339))
		}
		return entryOf(cfg.Worker), nil
	}
	if e := entryOf(r.held.worker); r.held.raw != nil && free(e) {
		return e, nil // write it again: the store may have lost the record that protects our IDs
	}
	if best.raw != nil && (best.Ceiling >= staleBefore || best.Ceiling == 0) {
		return best, nil
	}

	// A program with a clock years ahead makes its worker unusable until that date. In
	// a crash loop it would do so to one more worker at each start. The only sign of
	// such a clock is that other records look stale, so stale records are taken last.
	// If over half of the workers are in recent use, first wait for one grant: the
	// worker of the process that crashed is then free again.
	if c.oldest < staleBefore && recent > count/2 && time.Since(r.searchingSince) <= max(cfg.Grant, r.longestGrant)+cfg.Borrow+cfg.Layout.Tick {
		return best, fmt.Errorf("%w yet: some records are over 30 days behind this clock", errNoneFree)
	}
	var first uint64
	if local, ok := r.store.(interface{ firstWorker() uint64 }); ok {
		first = local.firstWorker()
	}
	for i := range uint64(min(count, len(workers)+len(r.timedOut))) + 1 {
		if e := entryOf(int((first + i) & uint64(count))); e.raw == nil && free(e) {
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
func (r *renewer) release(ctx context.Context, lastUsed uint64) error {
	for e := r.held; e.Owner == r.owner; {
		e.Owner, e.Ceiling = "", min(max(lastUsed, e.Floor), e.Ceiling)
		if written, err := r.write(ctx, e); written || err != nil {
			return err
		}
		c, err := loadWorkers(ctx, r.store, r.g.cfg)
		if err != nil {
			return err
		}
		e = c.workers[e.worker]
	}
	return nil
}
