package pools

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"sync"
)

// Turns lets only a few callers wait at a full pool. The pool gives a connection to any of its waiters,
// at random, so a check or a ping then soon gets one. The zero Turns is ready to use.
//
// The others get their turns at random too. If the oldest went first, each statement of an overload
// would start just before its deadline, and none would finish.
type Turns struct {
	mu      sync.Mutex // guards the rest, and each waiter's index
	taken   int
	waiters []*waiter
}

// One would leave connections idle between turns.
const turnsAtPool = 2

type waiter struct {
	index  int // -1 once it has its turn
	called chan struct{}
}

// Conn takes a connection from the pool.
func (t *Turns) Conn(ctx context.Context, pool *sql.DB) (*sql.Conn, error) {
	if Full(pool) {
		if err := t.take(ctx); err != nil {
			return nil, err
		}
		if Full(pool) {
			defer t.release()
		} else {
			t.release() // a dial needs no turn
		}
	}
	return pool.Conn(ctx)
}

func (t *Turns) take(ctx context.Context) error {
	w := t.join()
	if w == nil {
		return nil
	}
	select {
	case <-w.called:
		return nil
	case <-ctx.Done():
		if !t.giveUp(w) {
			t.release()
		}
		return ctx.Err()
	}
}

// join returns nil if it has taken a free turn.
func (t *Turns) join() *waiter {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken < turnsAtPool {
		t.taken++
		return nil
	}
	w := &waiter{len(t.waiters), make(chan struct{})}
	t.waiters = append(t.waiters, w)
	return w
}

// giveUp reports whether w was still waiting.
func (t *Turns) giveUp(w *waiter) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.index < 0 {
		return false
	}
	t.remove(w)
	return true
}

func (t *Turns) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiters) == 0 {
		t.taken--
		return
	}
	w := t.waiters[rand.IntN(len(t.waiters))]
	t.remove(w)
	close(w.called)
}

// remove needs t.mu.
func (t *Turns) remove(w *waiter) {
	last := len(t.waiters) - 1
	t.waiters[w.index], t.waiters[last].index = t.waiters[last], w.index
	t.waiters[last], t.waiters, w.index = nil, t.waiters[:last], -1
}
