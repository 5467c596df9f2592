package snowflake

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"
)

// A Layout divides an ID's 63 bits. From high to low they hold the time, the
// datacenter, the worker and the sequence. The zero Layout means [Default].
//
// IDs of different layouts can collide, so keep one layout for as long as its
// IDs are stored.
type Layout struct {
	Epoch time.Time     // the start of tick 0
	Tick  time.Duration // the unit of the time field, at least a microsecond

	// At most 63 in all. Time needs at least 1, and the others take at most 31.
	TimeBits, DatacenterBits, WorkerBits, SequenceBits int

	// SequenceAboveWorker selects Sonyflake's order: time, sequence,
	// datacenter, worker.
	SequenceAboveWorker bool
}

// Default is 41 bits of milliseconds from the start of 2021, which last until
// 2090, then 5 bits of datacenter, 5 of worker and 12 of sequence.
func Default() Layout { return classic(1609459200000) }

// Twitter is [Default] with Twitter's epoch, in November 2010.
func Twitter() Layout { return classic(1288834974657) }

// Discord is [Default] with Discord's epoch, the start of 2015. What Discord
// calls worker and process are the datacenter and worker here. Its 42nd time
// bit, the sign of an int64, stays clear until 2084.
func Discord() Layout { return classic(1420070400000) }

// Sonyflake is the format of Sonyflake v1: 39 bits of 10 ms ticks from
// September 2014, 8 of sequence, and 16 of machine, which is the worker here.
func Sonyflake() Layout {
	return Layout{
		Epoch: time.UnixMilli(1409529600000).UTC(), Tick: 10 * time.Millisecond,
		TimeBits: 39, WorkerBits: 16, SequenceBits: 8, SequenceAboveWorker: true,
	}
}

func classic(epochMilli int64) Layout {
	return Layout{
		Epoch: time.UnixMilli(epochMilli).UTC(), Tick: time.Millisecond,
		TimeBits: 41, DatacenterBits: 5, WorkerBits: 5, SequenceBits: 12,
	}
}

// Parts are the fields of an ID.
type Parts struct {
	Time                         time.Time // the start of the ID's tick, in UTC
	Datacenter, Worker, Sequence int
}

// Decode splits an ID that was made with this layout. It cannot tell whether it
// was: any other number gives meaningless parts.
func (l Layout) Decode(id ID) Parts {
	l = l.orDefault()
	field := func(shift uint, width int) uint64 { return uint64(id) >> shift & mask(width) }
	at := l.shifts()
	return Parts{
		Time:       l.timeOf(field(at.time, l.TimeBits)),
		Datacenter: int(field(at.datacenter, l.DatacenterBits)),
		Worker:     int(field(at.worker, l.WorkerBits)),
		Sequence:   int(field(at.sequence, l.SequenceBits)),
	}
}

// IDRange returns the lowest ID that can have the time from, and the highest that can
// have the time to, for a query such as "id BETWEEN lowest AND highest". Each time
// stands for its whole tick. If no ID can lie between them, lowest is above highest.
// It fails only if the layout is not valid.
//
// An ID can be dated up to Config.Borrow after it was made, and by a clock that differs
// from yours. Widen the times by that much.
func (l Layout) IDRange(from, to time.Time) (lowest, highest ID, err error) {
	l = l.orDefault()
	if err := l.validate(); err != nil {
		return 0, 0, err
	}
	last, shift := l.lastTick(), l.shifts().time
	firstTick, lastTick := l.tickAt(from.Sub(l.Epoch)), min(l.tickAt(to.Sub(l.Epoch)), last)
	if to.Before(from) || to.Before(l.Epoch) || firstTick > last {
		return 1, 0, nil
	}
	return ID(firstTick << shift), ID(lastTick<<shift | mask(int(shift))), nil
}

func (l Layout) orDefault() Layout {
	if l == (Layout{}) {
		return Default()
	}
	l.Epoch = l.Epoch.UTC() // also drops a monotonic reading
	return l
}

func (l Layout) validate() error {
	if l.Epoch.IsZero() {
		return errors.New("snowflake: Layout.Epoch is not set")
	}
	return errors.Join(
		inRange("Layout.Tick", l.Tick, time.Microsecond, longest),
		inRange("Layout.TimeBits", l.TimeBits, 1, 63),
		// Parts holds these in an int, which may have 32 bits.
		inRange("Layout.DatacenterBits", l.DatacenterBits, 0, 31),
		inRange("Layout.WorkerBits", l.WorkerBits, 0, 31),
		inRange("Layout.SequenceBits", l.SequenceBits, 0, 31),
		inRange("the sum of the layout's bits", l.TimeBits+l.DatacenterBits+l.WorkerBits+l.SequenceBits, 1, 63),
	)
}

func inRange[N int | time.Duration](name string, value, low, high N) error {
	if value < low || value > high {
		return fmt.Errorf("snowflake: %s is %v, must be from %v to %v", name, value, low, high)
	}
	return nil
}

// shifts says where each field's lowest bit is.
type shifts struct {
	time, datacenter, worker, sequence uint
}

func (l Layout) shifts() shifts {
	datacenter, worker, sequence := uint(l.DatacenterBits), uint(l.WorkerBits), uint(l.SequenceBits)
	if l.SequenceAboveWorker {
		return shifts{time: datacenter + worker + sequence, sequence: datacenter + worker, datacenter: worker}
	}
	return shifts{time: datacenter + worker + sequence, datacenter: worker + sequence, worker: sequence}
}

func mask(width int) uint64 { return 1<<uint(width) - 1 }

// longest bounds every configured duration, so that adding a few of them to a
// time since the epoch cannot overflow.
const longest = 365 * 24 * time.Hour

// lastTick is where the time field ends, or, if sooner, where a time.Duration
// since the epoch nearly does: after about 288 years.
func (l Layout) lastTick() uint64 {
	return min(mask(l.TimeBits), uint64((math.MaxInt64-4*longest)/l.Tick))
}

// tickAt returns the tick at a time since the epoch, or 0 before it.
func (l Layout) tickAt(d time.Duration) uint64 { return uint64(max(d, 0) / l.Tick) }

// timeOf returns the start of a tick, even one too far off for a time.Duration.
func (l Layout) timeOf(tick uint64) time.Time {
	high, low := bits.Mul64(tick, uint64(l.Tick))
	seconds, nanos := bits.Div64(high%1e9, low, 1e9)
	return time.Unix(l.Epoch.Unix()+int64(seconds), int64(l.Epoch.Nanosecond())+int64(nanos)).UTC()
}
