package gateway

import (
	"sync"
	"sync/atomic"
	"time"
)

// A writeWatch cuts off a client on which one write has blocked for one to two limits.
// The proxy's own timeout cannot see the writes that the server makes after a handler
// has returned, and a deadline on every write would cost more than this.
type writeWatch struct {
	edges atomic.Uint64 // rises as each write begins and ends, so it is odd during one

	mu    sync.Mutex  // guards the rest
	timer *time.Timer // nil once stopped
	seen  uint64
}

func (w *writeWatch) start(limit time.Duration, cutOff func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(limit, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if edges := w.edges.Load(); edges%2 == 1 && edges == w.seen {
			cutOff()
		} else if w.seen = edges; w.timer != nil {
			w.timer.Reset(limit)
		}
	})
}

func (w *writeWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}
