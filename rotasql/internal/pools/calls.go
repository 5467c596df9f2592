package pools

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"
)

// Calls makes rota's own calls to one pool. Some drivers, such as lib/pq, do not end a call to a
// hung server with its context. Such a call is left behind, so that nothing waits for it.
type Calls struct{ running atomic.Int32 }

const (
	// Each call that is left behind holds a connection, so there may be only a few.
	maxRunning = 3
	// A driver that does end a call with its context needs far less time than this.
	timeToReturn = 100 * time.Millisecond
)

// Run runs call until soon after ctx has ended, and reports whether it has returned.
func (c *Calls) Run(ctx context.Context, call func()) (returned bool) {
	if c.running.Add(1) > maxRunning {
		c.running.Add(-1)
		return false
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer c.running.Add(-1)
		call()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	case <-time.After(timeToReturn):
		return false
	}
}

// Full reports whether a caller would have to wait for a connection.
func Full(pool *sql.DB) bool {
	s := pool.Stats()
	return s.MaxOpenConnections > 0 && s.InUse >= s.MaxOpenConnections
}
