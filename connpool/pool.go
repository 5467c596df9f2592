// Package connpool lends connections to whichever member of a group is fit to
// serve. It dials on demand, and tries another member when a dial fails.
package connpool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/attempts"
	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/internal/protocol/pernode"
	"github.com/rota/rota/upstream"
)

// A Pool keeps connections of type C to members with values of type T. It is safe
// for concurrent use. Make one with [New], and close it when done.
type Pool[T, C any] struct {
	cfg   Config[T, C]
	group *upstream.Group[T]
	pools pernode.Map[T, *memberPool[T, C]]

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
	group.GuardReconfigure(func(next upstream.Config[T]) (upstream.Config[T], error) { return withSize(next), nil })
	ctx, stop := context.WithCancel(context.Background())
	p := &Pool[T, C]{cfg: cfg, group: group, stop: stop}
	p.pools.Open, p.pools.Close = cfg.newMemberPool, (*memberPool[T, C]).close
	p.sweeper.Go(func() { p.sweep(ctx) })
	return p, nil
}

// Group returns the pool's group, for updates and statistics. When a member is removed,
// or gets another Value, its connections are closed, the lent ones on their return.
func (p *Pool[T, C]) Group() *upstream.Group[T] { return p.group }

// Get borrows a connection, which the caller must return with [Conn.Done]. While
// every connection is lent it waits its turn, until ctx ends. If no member can
// be dialled, the error wraps the last dial's.
func (p *Pool[T, C]) Get(ctx context.Context, key rota.Key) (conn *Conn[T, C], err error) {
	lease, err := p.group.Acquire(ctx, key)
	if err != nil {
		return nil, err
	}
	defer func() {
		if conn == nil { // also if Ping panics
			lease.Done(upstream.Canceled)
		}
	}()
	last := attempts.Run(ctx, &lease, upstream.Canceled, func() (r attempts.Result[upstream.Outcome]) {
		switch conn, r.Err = p.lend(ctx, lease); {
		case r.Err == nil, lease.Node().Context().Err() != nil:
		case exhausted.Is(r.Err): // our own lack of sockets says nothing about the member
			lease.Exempt()
			r.Outcome, r.Again = upstream.Canceled, true
		default:
			r.Outcome, r.Again = upstream.Unreachable, true
		}
		return r
	})
	switch {
	case last.Err == nil:
		return conn, nil
	case ctx.Err() != nil && errors.Is(last.Err, ctx.Err()):
		return nil, ctx.Err()
	case !last.Again: // the member was removed, and may be back by now
		lease.Done(upstream.Canceled)
		return p.Get(ctx, key)
	case errors.Is(last.Err, errIdleStalled) && errors.Is(last.Refusal, upstream.ErrNoRetry):
		// With no other member to try, a new connection is worth one more ping: a
		// firewall may have dropped only the idle one.
		if conn, last.Err = p.lend(ctx, lease); last.Err == nil {
			return conn, nil
		}
		lease.SetError(last.Err)
	}
	lease.Done(last.Outcome)
	return nil, fmt.Errorf("connpool: connecting to %q: %w", lease.Node().ID(), last.Cause())
}

// lend borrows a connection to the leased member.
func (p *Pool[T, C]) lend(ctx context.Context, lease upstream.Lease[T]) (*Conn[T, C], error) {
	pool := p.pools.Get(lease.Node())
	resource, err := pool.borrow(ctx)
	if err != nil {
		return nil, err
	}
	if !p.cfg.TimeLoans {
		lease.Responded()
	}
	return &Conn[T, C]{value: resource.Value().conn, lease: lease, pool: pool, resource: resource}, nil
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
			pool.closeStale()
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
