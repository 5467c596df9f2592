package snowflake

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/cacheline"
	"github.com/rota/rota/internal/base/mix"
)

var (
	// ErrClockBackwards means the clock is too far behind to wait for. The
	// generator works again once the clock has caught up.
	ErrClockBackwards = errors.New("snowflake: the clock went backwards")
	// ErrTimeExhausted means the layout's time field has run out.
	ErrTimeExhausted = errors.New("snowflake: the layout's time has run out")
	// ErrNoGrant means that a generator from Open has used up its grant and cannot
	// get another. It is wrapped with the cause, and ends by itself when that does.
	ErrNoGrant = errors.New("snowflake: the grant has run out")
	// ErrClosed is returned by a Generator after Close.
	ErrClosed = errors.New("snowflake: the generator is closed")
)

// A Generator makes positive, strictly increasing IDs. It is safe for concurrent
// use, takes no lock and does not allocate. Make one with [New] or [Open].
type Generator struct {
	cfg     Config
	at      shifts
	seed    uint64 // for Config.RandomStart
	clock   clock
	grant   atomic.Pointer[grant]
	renewer *renewer // nil unless it came from Open

	_ cacheline.Pad
	// last is the tick and sequence of the latest ID, in one word so that they
	// change together, and the flag fromZero. It is 0 before the first ID, and
	// closed after Close.
	last atomic.Uint64
	_    cacheline.Pad

	napping  atomic.Bool // see sleep
	counters counters
}

const (
	// fromZero marks a tick whose sequence started at 0 to make room for a burst. The bit
	// is free, since a tick and a sequence have at most 63.
	fromZero uint64 = 1 << 63
	// closed marks a closed generator. No ID's word equals it, since tick 0 is never used.
	closed = fromZero
)

// A grant is the right to use one worker in the ticks above floor, up to and
// including ceiling. It is immutable.
type grant struct {
	worker         int
	workerBits     uint64 // the datacenter and worker, in their place in an ID
	floor, ceiling uint64

	claim uint64 // the stored Floor, which tells one claim of a worker from the next
	next  *grant // of another claim, to follow this one
}

// New returns a generator for the worker that cfg names.
//
// Its first ID lies beyond any tick that an earlier generator with the same
// settings can have used, which may take one tick of waiting. A quick restart
// is therefore safe, unless the wall clock stepped back since the earlier
// generator started. [Open] is safe even then.
func New(cfg Config) (*Generator, error) {
	g, err := newGenerator(cfg)
	if err != nil {
		return nil, err
	}
	g.grant.Store(g.newGrant(cfg.Worker, g.latestTickAt(g.clock.now()), g.cfg.Layout.lastTick()))
	return g, nil
}

func newGenerator(cfg Config) (*Generator, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	g := &Generator{cfg: cfg, at: cfg.Layout.shifts(), seed: rand.Uint64()}
	g.clock.init(cfg.Layout.Epoch, cfg.Now)
	switch now := g.clock.now(); {
	case now < 0:
		return nil, g.outOfRange(errors.New("snowflake: the layout's epoch is in the future"), now)
	case g.latestTickAt(now) > cfg.Layout.lastTick():
		return nil, g.outOfRange(ErrTimeExhausted, now)
	}
	return g, nil
}

func (g *Generator) newGrant(worker int, floor, ceiling uint64) *grant {
	workerBits := uint64(g.cfg.Datacenter)<<g.at.datacenter | uint64(worker)<<g.at.worker
	return &grant{worker: worker, workerBits: workerBits, floor: floor, ceiling: ceiling}
}

// latestTickAt returns the latest tick that may be used at the given time.
func (g *Generator) latestTickAt(now time.Duration) uint64 {
	return (uint64(max(now, 0)) + uint64(g.cfg.Borrow)) / uint64(g.cfg.Layout.Tick)
}

func (g *Generator) outOfRange(cause error, now time.Duration) error {
	l := g.cfg.Layout
	last := l.timeOf(l.lastTick()).Add(-g.cfg.Borrow)
	return fmt.Errorf("%w: the clock reads %s, must be from %s to %s", cause,
		l.Epoch.Add(now).Format(time.RFC3339), l.Epoch.Format(time.RFC3339), last.Format(time.RFC3339))
}

// Next returns a new ID. When the current tick's sequence is spent and nothing
// is left to borrow, it sleeps until the next tick.
func (g *Generator) Next() (ID, error) {
	// The usual case is the next sequence number of a tick that is still running.
	last, width := g.last.Load(), uint(g.cfg.Layout.SequenceBits)&63
	tick, sequence := g.tickOf(last), (last+1)&(1<<width-1)
	if grant := g.grant.Load(); sequence != 0 && tick > grant.floor && g.cfg.Now == nil {
		// The system's clock never goes back, so only the end of the tick needs checking.
		id, end := g.compose(tick, sequence, grant), time.Duration(tick+1)*g.cfg.Layout.Tick
		if g.clock.before(end) {
			if g.last.CompareAndSwap(last, last+1) {
				return id, nil
			}
			backOff()
		}
	}
	id, _, err := g.reserve(1)
	return id, err
}

// Fill sets every element of ids to a new ID, in increasing order. It pays for
// the clock and the shared word once per tick instead of once per ID. After an
// error, the elements that it had not reached are zero.
func (g *Generator) Fill(ids []ID) error {
	step := ID(1) << g.at.sequence
	for len(ids) > 0 {
		id, count, err := g.reserve(uint64(len(ids)))
		if err != nil {
			clear(ids)
			return err
		}
		run := ids[:count]
		for i := range run {
			run[i] = id
			id += step
		}
		ids = ids[count:]
	}
	return nil
}

// reserve takes from 1 to want consecutive sequence numbers of one tick.
func (g *Generator) reserve(want uint64) (first ID, count uint64, err error) {
	width, length := uint(g.cfg.Layout.SequenceBits)&63, g.cfg.Layout.Tick
	lastSequence := uint64(1)<<width - 1
	var delay delay
	// Read last before the clock. If another core makes an ID during the slow clock
	// read, the compare-and-swap fails and this core backs off, which helps both.
	last := g.last.Load()
	now, synced := g.clock.now(), false
	for ; ; last = g.last.Load() {
		if last == closed {
			return 0, 0, ErrClosed
		}
		grant := g.grant.Load()

		tick := max((last&^fromZero+1)>>width, grant.floor+1)
		start := time.Duration(tick) * length
		if now >= start+length {
			tick = uint64(now / length)
			start = now
		}
		sequence, flag, fresh := (last+1)&lastSequence, last&fromZero, tick != g.tickOf(last)
		if fresh {
			if !synced {
				now, synced = g.syncClock(), true
				continue
			}
			flag = g.burstFlag(last, want)
			sequence = g.firstSequence(flag | tick<<width)
		}
		if now < start-g.cfg.Borrow {
			if now, err = g.await(tick, last, grant, &delay); err != nil {
				return 0, 0, err
			}
			continue
		}
		if tick > grant.ceiling {
			if err := g.waitForGrant(grant, tick, now); err != nil {
				return 0, 0, err
			}
			now = g.clock.now()
			continue
		}

		count = min(want, lastSequence-sequence+1)
		if g.last.CompareAndSwap(last, flag|tick<<width|(sequence+count-1)) {
			if fresh {
				g.counters.pastTicks.Add(g.issuedIn(last))
			}
			return g.compose(tick, sequence, grant), count, nil
		}
		backOff()
	}
}

// tickOf returns the tick in a value of g.last.
func (g *Generator) tickOf(last uint64) uint64 {
	return last &^ fromZero >> (uint(g.cfg.Layout.SequenceBits) & 63)
}

func (g *Generator) compose(tick, sequence uint64, grant *grant) ID {
	return ID(tick<<(g.at.time&63) | sequence<<(g.at.sequence&63) | grant.workerBits)
}

// backOff follows a lost compare-and-swap with a pause of a microsecond or two.
// Moving the word to another core costs more than making an ID, so contending
// cores finish sooner if each makes many IDs in a row.
// In BenchmarkID on two cores, Next takes twice as long without this pause, and a fifth
// longer with runtime.Gosched, which on a busy server could also cost milliseconds.
func backOff() {
	for range 4000 {
	}
}

// burstFlag returns fromZero if a new tick may need more IDs than a random start is sure
// to leave. It expects as many as the caller wants, or as the last tick in use gave.
func (g *Generator) burstFlag(last, want uint64) uint64 {
	room := 1<<g.cfg.Layout.SequenceBits - uint64(g.cfg.RandomStart)
	if max(want, g.issuedIn(last)) > room {
		return fromZero
	}
	return 0
}

// firstSequence returns where the tick in a value of g.last starts. It needs nothing but
// that value, so the statistics can count a tick's IDs with no record of its start.
func (g *Generator) firstSequence(last uint64) uint64 {
	if last&fromZero != 0 {
		return 0
	}
	return mix.Hash(g.seed+g.tickOf(last)) % uint64(g.cfg.RandomStart)
}

// Close stops the generator for good: Next and Fill then return [ErrClosed].
// One from [Open] then frees its worker. If that fails, the worker is free when
// its grant ends. Closing twice does nothing.
func (g *Generator) Close() error {
	last := g.last.Swap(closed)
	if last == closed {
		return nil
	}
	g.counters.pastTicks.Add(g.issuedIn(last))
	if g.renewer == nil {
		return nil
	}
	return g.renewer.close(g.tickOf(last))
}
