package member

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/load"
)

// KeptSessions says which sessions a member serves while it is not healthy.
type KeptSessions struct {
	until load.Stamp
	// dropped has the bit of each client that keeps failing. One client cannot end the
	// sessions of all others, only of the 1 in 64 that share its bit.
	dropped atomic.Uint64
}

// Keep keeps all sessions until the given time. With 0 it keeps none.
func (k *KeptSessions) Keep(until time.Duration) {
	k.dropped.Store(0)
	k.until.Set(until)
}

// Until returns that time.
func (k *KeptSessions) Until() time.Duration { return k.until.Get() }

// End keeps no more sessions, and reports whether that is a change.
func (k *KeptSessions) End() bool {
	until := k.until.Get()
	return until != 0 && k.until.CompareAndSwap(until, 0)
}

// Drop ends the sessions of the client with this hash.
func (k *KeptSessions) Drop(client uint64) { k.dropped.Or(1 << (client % 64)) }

// Keeps reports whether a client's sessions are kept.
func (k *KeptSessions) Keeps(client uint64, now time.Duration) bool {
	return now < k.until.Get() && k.dropped.Load()&(1<<(client%64)) == 0
}
