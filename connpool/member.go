package connpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/rota/rota/internal/base/lifetime"
	"github.com/rota/rota/upstream"
)

var (
	errIdleStalled = errors.New("the ping of an idle connection timed out")
	errNoPlace     = errors.New("no connection within DialTimeout: a call of Dial or Close has not returned")
)

type pooled[C any] struct {
	conn     C
	socket   syscall.RawConn // nil if conn shows none
	retireAt time.Time
}

// A memberPool holds the connections to one member.
type memberPool[T, C any] struct {
	node   *upstream.Node[T]
	value  atomic.Pointer[T] // what Dial is given; written under moving
	moving sync.Mutex

	conns *sizedPool[C]
	ping  func(context.Context, C) error // may be nil

	timeout, maxIdle time.Duration

	// stalled is set from a ping that got no answer until one that passes. The kernel of
	// a stalled server still accepts connections, so meanwhile new ones are pinged too.
	stalled atomic.Bool
}

func (c Config[T, C]) newMemberPool(n *upstream.Node[T]) *memberPool[T, C] {
	m := &memberPool[T, C]{node: n, ping: c.Ping, timeout: c.DialTimeout, maxIdle: c.MaxIdle}
	m.value.Store(new(n.Value()))
	m.conns = newSizedPool(puddle.Config[pooled[C]]{
		Constructor: func(ctx context.Context) (pooled[C], error) {
			ctx, cancel := context.WithTimeout(ctx, c.DialTimeout)
			defer cancel()
			conn, err := c.Dial(ctx, *m.value.Load())
			if err != nil {
				return pooled[C]{}, err
			}
			return pooled[C]{conn, socketOf(conn), lifetime.End(c.MaxAge)}, nil
		},
		Destructor: func(p pooled[C]) { _ = c.Close(p.conn) }, // there is nobody to tell
	}, n.MaxInFlight)
	return m
}

// followValue retires the connections once the member has another value, such as a new address.
func (m *memberPool[T, C]) followValue() {
	if sameValue(m.value.Load(), new(m.node.Value())) {
		return
	}
	m.moving.Lock()
	defer m.moving.Unlock()
	if value := new(m.node.Value()); !sameValue(m.value.Load(), value) {
		m.conns.current().Reset() // a borrower that sees the new value must find no old connection
		m.value.Store(value)
		m.conns.current().Reset() // a dial may have begun with the old value meanwhile
	}
}

func (m *memberPool[T, C]) close() { m.conns.close() }

// borrow returns a usable connection.
func (m *memberPool[T, C]) borrow(ctx context.Context) (*puddle.Resource[pooled[C]], error) {
	m.followValue()
	for began := time.Now(); ; {
		resource, err := m.acquire(ctx)
		if err != nil {
			return nil, err
		}
		wasIdle := resource.CreationTime().Before(began)
		if wasIdle && m.stale(resource) {
			resource.Destroy()
			continue
		}
		if m.ping == nil || !wasIdle && !m.stalled.Load() {
			return resource, nil
		}
		timedOut, err := m.test(ctx, resource)
		switch {
		case err == nil:
			return resource, nil
		case !wasIdle || ctx.Err() != nil:
			return nil, fmt.Errorf("ping: %w", err)
		}
		m.conns.current().Reset() // the rest are probably as dead, and each could take a timeout to tell
		if timedOut {
			return nil, fmt.Errorf("%w: %w", errIdleStalled, err)
		}
	}
}

// acquire takes an idle connection or dials one. A connection keeps its place until
// Close returns, so the wait for a place must have a limit too. The extra tenth
// lets a dial that times out report its own error.
func (m *memberPool[T, C]) acquire(ctx context.Context) (*puddle.Resource[pooled[C]], error) {
	limited, cancel := context.WithDeadline(ctx, time.Now().Add(m.timeout).Add(m.timeout/10))
	defer cancel()
	resource, err := m.conns.acquire(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w: %w", errNoPlace, err)
	}
	return resource, err
}

// test pings a connection, and closes it unless it passes.
func (m *memberPool[T, C]) test(ctx context.Context, resource *puddle.Resource[pooled[C]]) (timedOut bool, err error) {
	passed := false
	defer func() {
		if !passed { // also if the ping panics
			resource.Destroy()
		}
	}()
	deadline := time.Now().Add(m.timeout)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err = m.ping(limited, resource.Value().conn)
	// A ping that gives the deadline to its socket can return before the context ends.
	passed, timedOut = err == nil, err != nil && !time.Now().Before(deadline)
	// A caller with a short deadline never sees the timeout, so its giving up counts too.
	if passed || timedOut || ctx.Err() != nil {
		m.stalled.Store(!passed)
	}
	return timedOut, err
}

func (m *memberPool[T, C]) stale(r *puddle.Resource[pooled[C]]) bool {
	return r.IdleDuration() >= m.maxIdle || time.Until(r.Value().retireAt) <= 0 || closedByServer(r.Value().socket)
}

func (m *memberPool[T, C]) closeStale() {
	m.followValue()
	idle := m.conns.current().AcquireAllIdle()
	// The pool lends the last returned first. Keeping that order lets the surplus
	// stay unused, and expire.
	slices.SortFunc(idle, func(a, b *puddle.Resource[pooled[C]]) int {
		return cmp.Compare(a.LastUsedNanotime(), b.LastUsedNanotime())
	})
	for _, resource := range idle {
		if m.stale(resource) {
			resource.Destroy()
		} else {
			resource.ReleaseUnused()
		}
	}
}
