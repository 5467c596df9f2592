package health

import "time"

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
	member    *Member
	ejections uint64 // the member's, at that time
}

// repeats records a key's failure on m, and reports whether the key has failed before.
func (k *failedKeys) repeats(key uint64, m *Member, now time.Duration) bool {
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
	k.current[key] = keyFailure{m, m.ejections}
	// While m was ejected, the key went to other members. If it failed on none of
	// them, the key is not at fault.
	return found && (last.member != m || last.ejections == m.ejections)
}

// KeySucceeded records that a key which failed on one member was served by another.
// The key is not at fault, so its next failure counts.
func (t *Tracker) KeySucceeded(key uint64) {
	delete(t.keys.current, key)
	delete(t.keys.previous, key)
}
