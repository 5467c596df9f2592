package rotasql

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/attempts"
	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/rotasql/internal/pools"
	"github.com/rota/rota/rotasql/internal/sqlerr"
	"github.com/rota/rota/upstream"
)

// This file decides which member runs a statement, and whether another may after a failure.

// An operation is one call of the driver.
type operation struct {
	run func(context.Context, *binding) error

	readOnly bool // its caller says that it only reads
	harmless bool // running it twice changes nothing, as for all that is readOnly
	anyConn  bool // it needs no connection of its own, since the member's pool can run it

	// These are kept only if it is harmless.
	sends    int       // how many attempts have passed it to a driver
	failedAt time.Time // when the latest of those failed
}

// badConnTries is how often database/sql tries a statement for which the driver returns
// ErrBadConn. That error should mean that nothing was sent, but lib/pq also returns it when a
// connection ends after the statement has run. So a write gets the tries that it would get on
// the member, and none elsewhere.
const badConnTries = 3

type result = attempts.Result[upstream.Outcome]

// do runs an operation on the session's binding, or else chooses a member for it.
func (s *session) do(ctx context.Context, op operation) error {
	if b := s.bound; b != nil {
		if err := b.mayGoOn(ctx); err != nil {
			return err
		}
		b.spoiled = b.spoiled || b.openRows > 0 // most drivers call the connection bad for that
		err := b.use(ctx, op.run)
		b.broken = b.broken || b.openRows == 0 && errors.Is(err, driver.ErrBadConn)
		return err
	}
	op.harmless = op.harmless || op.readOnly
	var last result
	for {
		l, route, err := s.acquire(ctx, op.failedAt)
		if err != nil {
			if last.Err != nil {
				err = errors.Join(last.Err, err)
			}
			return hideBadConn(err)
		}
		b, sends := &s.binding, op.sends
		last = s.attemptAll(ctx, &op, &l, route)
		if last.Outcome == upstream.Success && !last.Again {
			b.answered()
			l.Responded()
			b.usedAt = time.Now()
			s.bound = b // also after a wrong query, which may have changed the connection's state
			return last.Err
		}
		b.release()
		if l.Done(last.Outcome); route != nil && last.Refusal != nil {
			if op.sends > sends && route.mayStartAgain(ctx, op.sends) {
				continue
			}
			last.Err = route.explain(ctx, last.Err)
		}
		if s.held { // database/sql repeats nothing on a *sql.Conn
			return last.Err
		}
		return hideBadConn(last.Err)
	}
}

// attemptAll makes the attempts that the group allows, and leaves the last one's lease in l.
func (s *session) attemptAll(ctx context.Context, op *operation, l *lease, route *route) result {
	return attempts.Run(ctx, l, upstream.Canceled, func() result {
		for {
			s.binding = binding{member: s.members.Get(l.Node()), lease: *l, route: route, readOnly: op.readOnly}
			sends := op.sends
			r, rescue := s.attempt(ctx, op)
			if r.Again && op.sends > sends {
				op.failedAt = time.Now()
			}
			if rescue.Node() == nil {
				return r
			}
			l.Done(upstream.Canceled)
			*l = rescue
		}
	})
}

// acquire returns a nil route unless the database is a cluster. Work that starts again after a
// failure has tried the replicas, so it waits for the primary. That wait counts from failedAt.
func (s *session) acquire(ctx context.Context, failedAt time.Time) (l lease, r *route, err error) {
	if s.roles == nil {
		key := rota.NoKey
		if s.cfg.Key != nil {
			key = s.cfg.Key(ctx)
		}
		l, err = s.group.Acquire(ctx, key)
		return l, nil, err
	}
	r = s.roles.toPrimary()
	if asOf, marked := markOf(ctx); marked && s.takenForReading() && failedAt.IsZero() {
		r = s.roles.newRoute(true, asOf)
	}
	if err = r.await(ctx, failedAt); err == nil {
		l, err = r.group.Acquire(ctx, rota.NoKey)
	}
	return l, r, err
}

// attempt runs an operation on the binding's member. Until that may have changed something, a rescue
// can take over: its lease is then returned. If another attempt follows, this one holds nothing more.
func (s *session) attempt(ctx context.Context, op *operation) (r result, rescue lease) {
	b := &s.binding
	b.sent(ctx)
	term := b.noteRole()
	watched, in := newInterrupt(ctx, term, b)
	b.cancel = in.cancel
	defer in.end() // after a panic

	var err error
	switch b.conn, err = b.turns.Conn(watched, b.lease.Value()); {
	case err != nil:
		r = b.noConnection(watched, err, true)
	case term.Err() != nil:
		in.fire(lease{})
	case op.harmless:
		r = s.tryHarmless(watched, op, in)
	default:
		if _, fired := in.end(); !fired {
			r = s.tryOnce(ctx, watched, *op)
		}
	}
	rescue, fired := in.end()
	if fired {
		r = failed(ctx, upstream.Unreachable, errRoleChanged, true)
	}
	if r.Again {
		b.route.widen()
		b.release()
	}
	return r, rescue
}

// tryOnce is try for an operation that may change something. From here on, only b.cancel ends watched.
func (s *session) tryOnce(ctx, watched context.Context, op operation) result {
	b := &s.binding
	if !op.anyConn || b.unreplaced == nil {
		return s.try(ctx, op)
	}
	// The pool takes a connection itself, and that wait can outlast a failover. Nothing tells when
	// it ends, so the operation is ended whether or not it was sent.
	stop := context.AfterFunc(b.unreplaced, b.cancel)
	r := s.try(watched, op)
	if !stop() && r.Err != nil && ctx.Err() == nil {
		return result{Outcome: upstream.Canceled, Err: errReplacedMeanwhile}
	}
	return r
}

// tryHarmless is try for an operation that may be interrupted.
func (s *session) tryHarmless(watched context.Context, op *operation, in *interrupt) result {
	b := &s.binding
	in.sent.Store(true)
	if op.sends++; s.roles == nil {
		return s.try(watched, *op)
	}
	// The work itself may be why the checks get no answer, as when it fills PgBouncer's pool. It would
	// then be interrupted on each server in turn, for ever.
	if maxAttempts, _ := s.group.RetryLimits(); op.sends >= maxAttempts {
		in.ignoreTerm()
		return s.try(watched, *op)
	}
	r := s.try(watched, *op)
	if r.Again && r.Outcome == upstream.Failure && !b.onReplica {
		// No other server may be able to take the work yet. If the next check finds the primary down,
		// that interrupts this attempt, and the work waits for a primary.
		b.closeConn()
		pause.For(watched, s.roles.nextCheck)
	}
	return r
}

// try runs an operation on the binding's connection.
func (s *session) try(ctx context.Context, op operation) (r result) {
	b := &s.binding
	returned := false
	defer func() {
		switch conn := b.conn; {
		case conn == nil:
		case !returned:
			go pools.Discard(conn) // after a panic in a query, database/sql never lets it return
		case r.Outcome != upstream.Success && s.isHeld():
			// The statement may have left a role or a lock. The session lets go of the
			// connection now, so its caller could not discard it later.
			pools.Discard(conn)
			b.closeConn()
		}
	}()
	r = s.send(ctx, op)
	returned = true
	return r
}

func (s *session) send(ctx context.Context, op operation) result {
	b, pool := &s.binding, s.binding.lease.Value()
	movable := true // no try so far can have changed anything
	for tries := 1; ; tries++ {
		if op.anyConn { // it was taken because the pool's error would not say whether it could connect
			b.closeConn()
		}
		err := op.run(ctx, b)
		movable = movable && (op.harmless || b.prepareFailed)
		switch {
		case err == nil:
			return result{}
		case op.anyConn && isDial(err) && b.outcomeOf(ctx, err) == upstream.Unreachable:
			return b.noConnection(ctx, err, movable) // the pool may have tried its old connections first
		case sqlerr.PoolerHasNoServer(err) && b.outcomeOf(ctx, err) == upstream.Unreachable:
			return b.noConnection(ctx, err, movable || tries == 1 && !op.anyConn)
		case !errors.Is(err, driver.ErrBadConn):
			return b.judge(ctx, op, err)
		case op.anyConn, tries == badConnTries, !movable && s.isHeld(): // with anyConn, the pool has made the tries
			return failed(ctx, upstream.Failure, err, movable)
		}
		if b.closeConn(); tries == badConnTries-1 {
			pools.DiscardIdle(ctx, pool)
		}
		if b.conn, err = b.turns.Conn(ctx, pool); err != nil {
			return b.noConnection(ctx, err, movable)
		}
		if err := b.mayGoOn(ctx); err != nil { // a dial can outlast a failover
			return failed(ctx, upstream.Unreachable, err, movable)
		}
	}
}

// failed blames the member, unless the caller has given up.
func failed(ctx context.Context, o upstream.Outcome, err error, again bool) result {
	if attempts.Ended(ctx) != nil {
		o = upstream.Canceled
	}
	return result{Outcome: o, Err: err, Again: again}
}

func (b *binding) noConnection(ctx context.Context, err error, again bool) result {
	if exhausted.Is(err) { // our own lack of sockets says nothing about the member
		b.lease.Exempt()
		return failed(ctx, upstream.Canceled, err, again)
	}
	return failed(ctx, upstream.Unreachable, err, again)
}

// judge is for an operation that has reached the driver.
func (b *binding) judge(ctx context.Context, op operation, err error) result {
	r := result{Outcome: b.outcomeOf(ctx, err), Err: err}
	switch {
	case r.Outcome == upstream.Unreachable:
		r.Outcome = upstream.Failure
	case r.Outcome == upstream.Success && b.readOnly && err != nil && sqlerr.State(err) == serializationFailure:
		r.Outcome = upstream.Busy // a conflict with recovery, whatever language the server speaks
	}
	r.Again = op.harmless && (r.Outcome == upstream.Failure || r.Outcome == upstream.Busy)
	return r
}

func (b *binding) outcomeOf(ctx context.Context, err error) upstream.Outcome {
	switch {
	case err == nil:
		return upstream.Success
	case attempts.Ended(ctx) != nil:
		return upstream.Canceled
	case b.readOnly && sqlerr.ReadOnly(err): // the caller's mistake
		return upstream.Success
	default:
		return b.cfg.Outcome(err)
	}
}

// hideBadConn keeps database/sql from running a statement again, past the group's limits.
func hideBadConn(err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		return errors.New("rotasql: " + err.Error())
	}
	return err
}
