// Package connpool lends connections to whichever member of a group is fit to
// serve. It dials on demand, and tries another member when a dial fails.
package connpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/pernode"
	"github.com/rota/rota/upstream"
)

// A Pool keeps connections of type C to members with values of type T. It is safe
// for concurrent use. Make one with [New], and close it when done.
type Pool[T, C any] struct {
	cfg   Config[T, C]
	group *upstream.Group[T]
	pools pernode.Map[T, *puddle.Pool[C]]

	stop    context.CancelFunc
	sweeper sync.WaitGroup
}

// New returns a pool for the given members. It dials nothing yet.
func New[T, C any](members []upstream.Member[T], cfg Config[T, C]) (*Pool[T, C], error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	group, err := upstream.New(members, cfg.Group)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Pool[T, C]{cfg: cfg, group: group, stop: stop}
	p.pools.Open, p.pools.Close = p.newMemberPool, (*puddle.Pool[C]).Close
	p.sweeper.Go(func() { p.sweep(ctx) })
	return p, nil
}

// Group returns the pool's group, for updates and statistics. Connections follow
// a member's ID: when it is removed they are closed, the lent ones on their return.
func (p *Pool[T, C]) Group() *upstream.Group[T] { return p.group }

func (p *Pool[T, C]) newMemberPool(n *upstream.Node[T]) *puddle.Pool[C] {
	pool, _ := puddle.NewPool(&puddle.Config[C]{ // it fails only for a size below 1
		MaxSize: int32(min(p.cfg.Group.MaxInFlight, math.MaxInt32)),
		Constructor: func(ctx context.Context) (C, error) {
			ctx, cancel := context.WithTimeout(ctx, p.cfg.DialTimeout)
			defer cancel()
			return p.cfg.Dial(ctx, n.Value())
		},
		Destructor: func(conn C) { _ = p.cfg.Close(conn) }, // there is nobody to tell
	})
	return pool
}

// Get borrows a connection, which the caller must return with [Conn.Done]. While
// every connection is lent it waits its turn, until ctx ends. If no member can
// be dialled, the error wraps the last dial's.
func (p *Pool[T, C]) Get(ctx context.Context, key rota.Key) (*Conn[T, C], error) {
	lease, err := p.group.Acquire(ctx, key)
	if err != nil {
		return nil, err
	}
	for {
		pool := p.pools.Get(lease.Node())
		resource, err := p.borrow(ctx, pool)
		if err == nil {
			if !p.cfg.TimeLoans {
				lease.Responded()
			}
			return &Conn[T, C]{value: resource.Value(), lease: lease, pool: pool, resource: resource}, nil
		}
		if ctx.Err() != nil {
			lease.Done(upstream.Canceled)
			return nil, ctx.Err()
		}
		if lease.Node().Context().Err() != nil { // it was removed, and may be back by now
			lease.Done(upstream.Canceled)
			return p.Get(ctx, key)
		}
		var noRetry error
		if lease, noRetry = lease.Retry(ctx, upstream.Unreachable); noRetry != nil {
			lease.Done(upstream.Unreachable)
			return nil, errors.Join(fmt.Errorf("connpool: connecting to %q: %w", lease.Node().ID(), err), noRetry)
		}
	}
}

// borrow returns a usable connection from one member's pool.
func (p *Pool[T, C]) borrow(ctx context.Context, pool *puddle.Pool[C]) (*puddle.Resource[C], error) {
	for began := time.Now(); ; {
		resource, err := pool.Acquire(ctx)
		if err != nil || !resource.CreationTime().Before(began) {
			return resource, err
		}
		if p.stale(resource) {
			resource.Destroy()
			continue
		}
		if p.ping(ctx, resource.Value()) == nil {
			return resource, nil
		}
		resource.Destroy()
		if ctx.Err() == nil {
			pool.Reset() // the rest are probably as dead, and each could take a timeout to tell
		}
	}
}

func (p *Pool[T, C]) ping(ctx context.Context, conn C) error {
	if p.cfg.Ping == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.cfg.DialTimeout)
	defer cancel()
	return p.cfg.Ping(ctx, conn)
}

func (p *Pool[T, C]) stale(r *puddle.Resource[C]) bool {
	return r.IdleDuration() >= p.cfg.MaxIdle || time.Since(r.CreationTime()) >= p.cfg.MaxAge
}

// sweep closes stale connections that nobody asks for.
func (p *Pool[T, C]) sweep(ctx context.Context) {
	ticker := time.NewTicker(max(min(p.cfg.MaxIdle, p.cfg.MaxAge)/2, 10*time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for pool := range p.pools.All() {
			idle := pool.AcquireAllIdle()
			// The pool lends the last returned first. Keeping that order lets the
			// surplus stay unused, and expire.
			slices.SortFunc(idle, func(a, b *puddle.Resource[C]) int { return cmp.Compare(a.LastUsedNanotime(), b.LastUsedNanotime()) })
			for _, resource := range idle {
				if p.stale(resource) {
					resource.Destroy()
				} else {
					resource.ReleaseUnused()
				}
			}
		}
	}
}

// Close refuses further borrowers, waits for the lent connections to come back,
// and closes them all.
func (p *Pool[T, C]) Close() error {
	err := p.group.Close()
	p.stop()
	p.sweeper.Wait()
	p.pools.Wait()
	return err
}

// A Conn is a borrowed connection. Nobody else has it until Done.
type Conn[T, C any] struct {
	value    C
	lease    upstream.Lease[T]
	pool     *puddle.Pool[C]
	resource *puddle.Resource[C]
	returned atomic.Bool
}

// Value returns the connection, which must not be used after Done.
func (c *Conn[T, C]) Value() C { return c.value }

// Node returns the member that the connection leads to.
func (c *Conn[T, C]) Node() *upstream.Node[T] { return c.lease.Node() }

// Done returns the connection. Only after Success is it lent again. Canceled
// closes it, since it may be in the middle of an exchange. Failure and Unreachable
// also count against the member and retire its other connections, which are
// likely to be broken too. A second call does nothing.
func (c *Conn[T, C]) Done(o upstream.Outcome) {
	if c.returned.Swap(true) {
		return
	}
	switch o {
	case upstream.Success:
		c.resource.Release()
	case upstream.Canceled:
		c.resource.Destroy()
	default:
		c.resource.Destroy()
		c.pool.Reset()
	}
	c.lease.Done(o)
}
