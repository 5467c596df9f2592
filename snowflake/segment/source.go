package segment

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/internal/record"
)

// A Source reserves a tag's next range of at least size numbers, or if size is 0
// of as many as it sees fit. The range runs from start up to, but not including,
// end. It must never be handed out again, even after a crash.
type Source func(ctx context.Context, tag string, size int64) (start, end int64, err error)

// A counter is a stored format. Its space is "segment:" and the tag.
type counter struct {
	Next int64 `json:"next"` // it only rises, so a write that is delivered late cannot match again
}

const counterKey = "counter"

// FromStore returns a source that keeps its counters in a store. No range starts
// below first or 1, so a counter can carry on from IDs that were made elsewhere.
// A tag is at most 64 bytes, and a range has 1,000 numbers unless asked otherwise.
func FromStore(store snowflake.Store, first int64) Source {
	return func(ctx context.Context, tag string, size int64) (start, end int64, err error) {
		if err := record.CheckName(tag); err != nil {
			return 0, 0, fmt.Errorf("the tag %w", err)
		}
		space, size := "segment:"+tag, cmp.Or(max(size, 0), 1000)
		for contention := new(record.Contention); ; contention.Lost(ctx) {
			records, err := store.Load(ctx, space)
			if err != nil {
				return 0, 0, err
			}
			var c counter
			old, exists := records[counterKey]
			if exists {
				if c, err = record.Decode[counter](old); err != nil {
					return 0, 0, fmt.Errorf("its record is refused: %w", err)
				}
			}
			if start = max(c.Next, first, 1); start > math.MaxInt64-size {
				return 0, 0, fmt.Errorf("its counter is at %d, and has run out", start)
			}
			swapped, err := store.CompareAndSwap(ctx, space, counterKey, old, record.Encode(counter{start + size}))
			if swapped || err != nil {
				return start, start + size, err
			}
		}
	}
}
