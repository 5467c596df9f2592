package snowflake

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/rota/rota/snowflake/internal/record"
)

// A Store keeps small records for ever, in named spaces. Its methods must be safe
// for concurrent use and return when ctx ends. Package storetest checks one.
//
// Spaces and keys are 1 to 80 bytes of printable UTF-8, in which letter case
// matters. A value is never empty, and is never swapped for itself.
//
// A store whose writes are costly may also have the method LongestGrant() time.Duration.
// A generator that sets neither Grant nor PinWorker then doubles its grant at each
// renewal, up to that length, and so writes less often.
type Store interface {
	// Load returns every record of a space, and none if the space is new. A stale
	// answer is safe, but stalls its caller until a fresh one comes.
	Load(ctx context.Context, space string) (map[string][]byte, error)

	// CompareAndSwap sets a record to next if it equals old, or if old is nil and
	// it is absent. It returns true only once next would survive a crash. It may
	// return false or an error although the write took effect, as after a lost reply.
	CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error)
}

// A workerRecord is a stored format. Its key is "datacenter-worker" in decimal.
type workerRecord struct {
	Layout storedLayout `json:"layout"`
	// Revision only rises, so a write that is delivered late cannot match again.
	Revision uint64 `json:"revision"`
	// Owner lets a generator know its own write when the reply was lost. It may
	// use the ticks above Floor, up to and including Ceiling.
	Owner   string `json:"owner"`
	Floor   uint64 `json:"floor"`
	Ceiling uint64 `json:"ceiling"`
}

type storedLayout struct {
	Epoch               string `json:"epoch"`
	TickNanos           int64  `json:"tick_ns"`
	Bits                [4]int `json:"bits"` // time, datacenter, worker, sequence
	SequenceAboveWorker bool   `json:"sequence_above_worker"`
}

func (l Layout) stored() storedLayout {
	bits := [...]int{l.TimeBits, l.DatacenterBits, l.WorkerBits, l.SequenceBits}
	return storedLayout{l.Epoch.Format(time.RFC3339Nano), int64(l.Tick), bits, l.SequenceAboveWorker}
}

// An entry is a worker as it was last seen in the store.
type entry struct {
	workerRecord
	worker int
	raw    []byte // nil if it has never been used
}

func workerKey(datacenter, worker int) string { return fmt.Sprintf("%d-%d", datacenter, worker) }

// spaceRecords are what was read from a space.
type spaceRecords struct {
	workers map[int]entry // the records of our datacenter, by worker
	records int           // how many records there are, in all datacenters
	oldest  uint64        // their lowest ceiling, apart from those never used
}

// loadWorkers reads cfg's space. It refuses the space if any record is damaged,
// because that record could belong to another layout.
func loadWorkers(ctx context.Context, store Store, cfg Config) (spaceRecords, error) {
	records, err := store.Load(ctx, cfg.Space)
	if err != nil {
		return spaceRecords{}, fmt.Errorf("snowflake: reading the store: %w", err)
	}
	c, layout := spaceRecords{map[int]entry{}, len(records), math.MaxUint64}, cfg.Layout.stored()
	for key, raw := range records {
		e, datacenter := entry{raw: raw}, 0
		_, _ = fmt.Sscanf(key, "%d-%d", &datacenter, &e.worker)
		switch e.workerRecord, err = record.Decode[workerRecord](raw); {
		case err != nil:
		case e.Layout != layout:
			err = fmt.Errorf("it is for another layout, %+v, and this one is %+v", e.Layout, layout)
		case key != workerKey(datacenter, e.worker) || uint64(e.worker) > mask(cfg.Layout.WorkerBits):
			err = fmt.Errorf("its key is not a datacenter and worker, such as %q", workerKey(0, 0))
		case datacenter == cfg.Datacenter:
			c.workers[e.worker] = e
		}
		if err != nil {
			return spaceRecords{}, fmt.Errorf("snowflake: record %.80q of space %q is refused: %w", key, cfg.Space, err)
		}
		if e.Ceiling > 0 {
			c.oldest = min(c.oldest, e.Ceiling)
		}
	}
	return c, nil
}
