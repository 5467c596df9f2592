package snowflake

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/snowflake/internal/record"
)

// Config sets up a [Generator].
//
// With [New], the zero Config is worker 0 of datacenter 0 in every process. Two such
// processes make the same ID rarely at low traffic, and often in a burst. Give each its
// own Worker, or use [Open], which takes a free worker from a store.
type Config struct {
	Layout Layout // zero means Default()

	// No two running generators may have the same pair.
	// Open sees to that.
	Datacenter, Worker int

	// PinWorker makes Open claim Worker itself, not any free one.
	PinWorker bool

	// Space, for Open, names the generators in a store whose IDs must differ. They
	// need one layout. It is at most 64 bytes, and "" means "snowflake".
	Space string

	// Grant, for Open, is how far ahead the worker is reserved. It is renewed each
	// quarter, so IDs go on for at least three quarters of it in an outage. A crashed
	// generator's worker stays taken for as long. 0 means 10 s, which on etcd grows to
	// a minute unless PinWorker is set.
	Grant time.Duration

	// OnStoreError is told of each failure to renew the grant, on a goroutine of
	// the generator. It must not block, ask for an ID or call Close.
	//
	// While Open is waiting, it is told why every 5 s. If it is nil, those reports
	// go to slog.Default().
	OnStoreError func(error)

	// MaxWait is the longest clock rollback to wait out; a longer one fails at
	// once with ErrClockBackwards. 0 means 100 ms.
	MaxWait time.Duration

	// Borrow is how far ahead of the clock a burst may run, using later ticks
	// instead of sleeping for them. 0 means not at all. One from New starts
	// this far ahead, since its predecessor may have borrowed too. To lower it
	// safely there, stay stopped for as long as the old value.
	Borrow time.Duration

	// RandomStart starts each tick's sequence at a random value below it. So id % n
	// fills every shard, and generators that share a worker by mistake rarely make the
	// same ID. A tick starts at 0 if a Fill needs the room, or the last tick in use did.
	// 0 means half of the sequence's range, which is the most. With 1, every tick starts at 0.
	RandomStart int

	// Now replaces the system's clock, which is read so that it never goes back.
	// It must advance: Next waits for as long as it takes a new tick to begin.
	Now func() time.Time

	// OnRollback is called once each time the clock is found to have gone back,
	// on the goroutine that noticed. Unused Borrow absorbs a rollback unseen, so by
	// is the part beyond that. It must not block or ask for an ID.
	OnRollback func(by time.Duration)
}

// resolve fills in the defaults and checks the result.
func (c Config) resolve() (Config, error) {
	c.Layout = c.Layout.orDefault()
	c.MaxWait = cmp.Or(c.MaxWait, 100*time.Millisecond)
	c.Space, c.Grant = cmp.Or(c.Space, "snowflake"), cmp.Or(c.Grant, 10*time.Second)
	if err := record.CheckName(c.Space); err != nil {
		return c, fmt.Errorf("snowflake: Space %w", err)
	}
	if err := c.Layout.validate(); err != nil {
		return c, err
	}
	half := int(mask(c.Layout.SequenceBits)/2 + 1)
	c.RandomStart = cmp.Or(c.RandomStart, half)
	return c, errors.Join(
		inRange("Datacenter", c.Datacenter, 0, int(mask(c.Layout.DatacenterBits))),
		inRange("Worker", c.Worker, 0, int(mask(c.Layout.WorkerBits))),
		inRange("MaxWait", c.MaxWait, 0, longest),
		inRange("Grant", c.Grant, 10*time.Millisecond, longest),
		inRange("Borrow", c.Borrow, 0, longest),
		inRange("RandomStart", c.RandomStart, 0, half),
	)
}

// WorkerFromPodName returns the ordinal in the name of a Kubernetes StatefulSet
// pod: 3 for "gateway-3", or for its DNS name "gateway-3.gateways.svc".
// Ordinals are unique only within one StatefulSet, so give each set its own
// datacenter. Other names may end in a number too, and that is not unique.
func WorkerFromPodName(name string) (int, error) {
	pod, _, _ := strings.Cut(strings.TrimSpace(name), ".")
	dash := strings.LastIndexByte(pod, '-')
	ordinal, err := strconv.ParseUint(pod[dash+1:], 10, 31)
	if dash < 1 || err != nil {
		return 0, fmt.Errorf(`snowflake: pod name %.80q does not end in a StatefulSet ordinal, as "gateway-3" does`, name)
	}
	return int(ordinal), nil
}
