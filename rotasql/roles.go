package rotasql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/rotasql/internal/replication"
	"github.com/rota/rota/upstream"
)

// roles say which of a cluster's servers may get some work.
type roles struct {
	group       *upstream.Group[*sql.DB]
	watch       *replication.Watch
	primaryWait time.Duration
	maxAttempts int
	nextCheck   time.Duration // how long to wait for the next check to find a server down
	primary     *route
}

// A route is the servers that may get one piece of work.
type route struct {
	group *upstream.Group[*sql.DB] // limited to them
	watch *replication.Watch

	replicas bool // those that are fresh as of asOf will do
	asOf     time.Time
	// widened allows the primary beside those replicas, once one has let the work down.
	widened atomic.Bool
}

func newRoles(group *upstream.Group[*sql.DB], watch *replication.Watch, cfg ClusterConfig) *roles {
	rs := &roles{
		group: group, watch: watch,
		primaryWait: cmp.Or(cfg.Group.RetryFor, defaultPrimaryWait),
		maxAttempts: cmp.Or(cfg.Group.MaxAttempts, 3), // as in the group
		nextCheck:   min(2*cfg.Interval, time.Second), // one until it begins, and one for it to fail
	}
	rs.primary = rs.newRoute(false, time.Time{})
	return rs
}

func (rs *roles) newRoute(replicas bool, asOf time.Time) *route {
	r := &route{watch: rs.watch, replicas: replicas, asOf: asOf}
	r.group = rs.group.With(upstream.Rules[*sql.DB]{Only: r.wants, RetryFor: rs.primaryWait})
	return r
}

// await waits until some server may get the work.
func (rs *roles) await(ctx context.Context, r *route) error {
	var giveUp <-chan time.Time
	for {
		v := rs.watch.View()
		switch {
		case v.Term.Err() == nil, r.replicas && v.AnyFresh(r.asOf):
			return nil
		case v.Hopeless:
			return noPrimary(v)
		case giveUp == nil:
			giveUp = time.After(rs.primaryWait)
		}
		select {
		case <-v.Changed:
		case <-giveUp:
			return noPrimary(v)
		case <-ctx.Done():
			return errors.Join(ctx.Err(), noPrimary(v))
		}
	}
}

func noPrimary(v *replication.View) error {
	return fmt.Errorf("rotasql: no primary (%w): %w", rota.ErrNoNodes, v.Why)
}

// explain adds why there was no other attempt after err, if that is the lack of a primary.
func (r *route) explain(ctx context.Context, err error) error {
	if v := r.watch.View(); v.Term.Err() != nil {
		return errors.Join(err, ctx.Err(), noPrimary(v))
	}
	return err
}

func (r *route) wants(m upstream.Member[*sql.DB]) bool {
	v := r.watch.View()
	if !r.replicas {
		return v.Writes(m.Value)
	}
	return v.Fresh(m.Value, r.asOf) || v.Writes(m.Value) && (r.widened.Load() || !v.AnyFreshAndHealthy(r.asOf))
}

// widen does nothing on a nil route, which is that of a database with no roles.
func (r *route) widen() {
	if r != nil && r.replicas {
		r.widened.Store(true)
	}
}

// noteRole returns a context that ends when the chosen server stops answering or loses its role. With a
// nil route it never ends.
func (b *binding) noteRole() (term context.Context) {
	r, pool := b.route, b.lease.Value()
	if r == nil {
		return context.Background()
	}
	switch v := r.watch.View(); {
	case r.replicas && v.Fresh(pool, r.asOf):
		b.onReplica = true
		return v.ReplicaTerm(pool)
	case pool == v.Primary:
		b.identity = v.Identity
		return v.Term
	default:
		return replication.Ended()
	}
}

var (
	errRoleChanged     = errors.New("rotasql: the server has stopped answering, or its role has changed")
	errPrimaryReplaced = errors.New("rotasql: the connection is to a primary that has been replaced")
	errOnReplica       = errors.New("rotasql: the connection is to a replica, and the work is not marked or needs a fresher one")
)

// mayGoOn returns why a binding may not run more work, or nil. A primary that is only down may come
// back, so its transactions go on.
func (b *binding) mayGoOn(ctx context.Context) error {
	if b.route == nil {
		return nil
	}
	v, pool := b.route.watch.View(), b.lease.Value()
	switch asOf, marked := markOf(ctx); {
	case !b.onReplica && (pool == v.Primary || b.identity == v.Identity):
		return nil
	case b.tx != nil && b.route.replicas && b.readOnly && (!marked || !asOf.After(b.route.asOf)):
		return nil
	case !b.onReplica:
		return errPrimaryReplaced
	case marked && b.tx == nil && (!asOf.After(b.route.asOf) || v.Fresh(pool, asOf)):
		return nil
	default:
		return errOnReplica
	}
}
