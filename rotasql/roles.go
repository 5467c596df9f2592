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
	group     *upstream.Group[*sql.DB]
	watch     *replication.Watch
	nextCheck time.Duration // how long to wait for the next check to find a server down
	primary   atomic.Pointer[route]
}

// A route is the servers that may get one piece of work.
type route struct {
	group *upstream.Group[*sql.DB] // limited to them
	watch *replication.Watch
	wait  time.Duration // for one of them

	replicas bool // those that are fresh as of asOf will do
	asOf     time.Time
	// widened allows the primary beside those replicas, once one has let the work down.
	widened atomic.Bool
}

func newRoles(group *upstream.Group[*sql.DB], watch *replication.Watch, interval time.Duration) *roles {
	// It takes one interval until the next check begins, and one for that to fail.
	rs := &roles{group: group, watch: watch, nextCheck: min(2*interval, time.Second)}
	rs.primary.Store(rs.newRoute(false, time.Time{}))
	return rs
}

// A failover by Patroni or Orchestrator takes up to about this long under their defaults.
const defaultPrimaryWait = 30 * time.Second

func (rs *roles) primaryWait() time.Duration {
	_, retryFor := rs.group.RetryLimits()
	return cmp.Or(retryFor, defaultPrimaryWait)
}

func (rs *roles) newRoute(replicas bool, asOf time.Time) *route {
	r := &route{watch: rs.watch, wait: rs.primaryWait(), replicas: replicas, asOf: asOf}
	r.group = rs.group.With(upstream.Rules[*sql.DB]{Only: r.wants, RetryFor: r.wait})
	return r
}

// toPrimary returns the route that all unmarked work shares.
func (rs *roles) toPrimary() *route {
	r := rs.primary.Load()
	if r.wait != rs.primaryWait() { // the group has been reconfigured
		r = rs.newRoute(false, time.Time{})
		rs.primary.Store(r)
	}
	return r
}

// await waits until some server may get the work. The wait counts from since, unless that is zero.
func (r *route) await(ctx context.Context, since time.Time) error {
	var giveUp <-chan time.Time
	for {
		v := r.watch.View()
		switch {
		case v.Term.Err() == nil, r.replicas && v.AnyFresh(r.asOf):
			return nil
		case v.Hopeless:
			return noPrimary(v)
		case giveUp == nil:
			giveUp = time.After(r.wait - time.Since(cmp.Or(since, time.Now())))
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

// mayStartAgain reports whether harmless work, which has failed after so many sends, lacks only a primary.
// The group waits for a member only if the work has reached none.
func (r *route) mayStartAgain(ctx context.Context, sends int) bool {
	maxAttempts, _ := r.group.RetryLimits()
	return sends < maxAttempts && ctx.Err() == nil && r.watch.View().Term.Err() != nil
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
	if !v.Knows(m.Value, m.Instance) {
		return false
	}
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
	b.asOf = r.asOf
	switch v := r.watch.View(); {
	case r.replicas && v.Fresh(pool, r.asOf):
		b.onReplica = true
		return v.ReplicaTerm(pool)
	case pool == v.Primary:
		b.identity, b.unreplaced = v.Identity, v.Unreplaced
		return v.Term
	default:
		return replication.Ended()
	}
}

var (
	errRoleChanged       = errors.New("rotasql: the server has stopped answering, or its role has changed")
	errPrimaryReplaced   = errors.New("rotasql: the connection is to a primary that has been replaced")
	errReplacedMeanwhile = errors.New("rotasql: the primary has been replaced during the statement, which may have run on the old one")
	errOnReplica         = errors.New("rotasql: the connection is to a replica, and the work is not marked or needs a fresher one")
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
	case b.tx != nil && b.route.replicas && b.readOnly && (!marked || !asOf.After(b.asOf)):
		return nil
	case !b.onReplica:
		return errPrimaryReplaced
	case marked && b.tx == nil && !asOf.After(b.asOf):
		return nil
	case marked && b.tx == nil && v.Fresh(pool, asOf):
		b.asOf = asOf
		return nil
	default:
		return errOnReplica
	}
}
