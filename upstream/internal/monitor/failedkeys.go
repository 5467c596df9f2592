package monitor

import (
	"time"

	"github.com/rota/rota/upstream/internal/health"
)

const (
	// A key is forgotten after one to two periods without a failure.
	keyPeriod = 30 * time.Second
	// A client with more bad keys than this makes every member fail alike, so the
	// comparison needs no help.
	maxKeys = 4096
)

// failedKeys remembers which keys have failed lately. Under a keyed policy one bad
// key fails on one member again and again, and that must count only once.
type failedKeys struct {
	current, previous map[uint64]keyFailure
	currentSince      time.Duration
}

// A keyFailure says where a key last failed.
type keyFailure struct {
	member    *health.Member
	ejections uint64 // the member's, at that time
}

// repeats records a key's failure on m, and reports whether the key has failed before.
func (k *failedKeys) repeats(key uint64, m *health.Member, now time.Duration) bool {
	if age := now - k.currentSince; k.current == nil || age >= keyPeriod || len(k.current) >= maxKeys {
		k.previous, k.current, k.currentSince = k.current, map[uint64]keyFailure{}, now
		if age >= 2*keyPeriod {
			k.previous = nil
		}
	}
	last, found := k.current[key]
	if !found {
		last, found = k.previous[key]
	}
	k.current[key] = keyFailure{m, m.Ejections()}
	// While m was ejected, the key went to other members. If it failed on none of
	// them, the key is not at fault.
	return found && (last.member != m || last.ejections == m.Ejections())
}

// succeeded records that a key which failed on one member was served by another.
// The key is not at fault, so its next failure counts.
func (k *failedKeys) succeeded(key uint64) {
	delete(k.current, key)
	delete(k.previous, key)
}
