package rotasql

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/attempts"
	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/upstream"
)

// This file decides which member runs a statement, and whether another may after a failure.

// An operation is one call of the driver.
type operation struct {
	run func(*binding) error

	harmless bool // running it twice changes nothing
	anyConn  bool // it needs no connection of its own, since the member's pool can run it
}

// badConnTries is how many of a member's connections may prove stale, as in database/sql.
// That makes its last try on a new connection. Nobody else can ask a pool for one, so here
// the connections that were idle may prove stale as well, as all do after a restart.
const badConnTries = 3

type result = attempts.Result[upstream.Outcome]

// do runs an operation on the session's binding, or else chooses a member for it.
func (s *session) do(ctx context.Context, op operation) error {
	if b := s.bound; b != nil {
		b.spoiled = b.spoiled || b.openRows > 0 // most drivers call the connection bad for that
		return b.use(ctx, op.run)
	}
	key := rota.NoKey
	if s.cfg.Key != nil {
		key = s.cfg.Key(ctx)
	}
	l, err := s.group.Acquire(ctx, key)
	if err != nil {
		return hideBadConn(err)
	}
	b := &s.binding
	last := attempts.Run(ctx, &l, upstream.Canceled, func() result {
		*b = binding{connector: s.connector, lease: l, pinger: s.pingers.of(l.Node())}
		return b.try(ctx, op)
	})
	if last.Outcome != upstream.Success || last.Again {
		b.closeConn()
		l.Done(last.Outcome)
		return hideBadConn(last.Err)
	}
	b.pinger.answered()
	l.Responded()
	b.usedAt = time.Now()
	s.bound = b // also after a wrong query, which may have changed the connection's state
	return last.Err
}

// try makes one attempt. If it asks for another, it has given back its connection.
func (b *binding) try(ctx context.Context, op operation) (r result) {
	b.pinger.sent()
	returned := false
	defer func() {
		switch conn := b.conn; {
		case r.Again:
			b.closeConn()
		case !returned && conn != nil:
			go conn.Close() //nolint:errcheck // after a panic in a query, database/sql never lets it return
		}
	}()
	r = b.send(ctx, op)
	returned = true
	return r
}

func (b *binding) send(ctx context.Context, op operation) result {
	for tries, idle := 1, 0; ; tries++ {
		var err error
		if b.conn, err = b.lease.Value().Conn(ctx); err != nil {
			return b.notSent(err)
		}
		if op.anyConn { // it was taken because the pool's error would not say whether it could connect
			b.closeConn()
		}
		// By database/sql's rule, a driver returns ErrBadConn only if it has sent nothing.
		switch err = op.run(b); {
		case !errors.Is(err, driver.ErrBadConn):
			return b.judge(ctx, op, err)
		case op.anyConn || tries == badConnTries+idle:
			return b.notSent(err)
		case tries == 1:
			idle = b.lease.Value().Stats().Idle
		}
		b.closeConn()
	}
}

func (b *binding) notSent(err error) result {
	if exhausted.Is(err) { // our own lack of sockets says nothing about the member
		b.lease.Exempt()
		return result{Outcome: upstream.Canceled, Err: err, Again: true}
	}
	return result{Outcome: upstream.Unreachable, Err: err, Again: true}
}

// judge is for an operation that has reached the driver.
func (b *binding) judge(ctx context.Context, op operation, err error) result {
	r := result{Outcome: b.outcomeOf(ctx, err), Err: err}
	switch {
	case r.Outcome == upstream.Unreachable && op.anyConn && isDial(err): // the pool's connections were stale
		return b.notSent(err)
	case r.Outcome == upstream.Unreachable:
		r.Outcome = upstream.Failure
	case r.Outcome == upstream.Success && b.cfg.ReadOnly && err != nil && sqlState(err) == serializationFailure:
		r.Outcome = upstream.Busy // a conflict with recovery, whatever language the server speaks
	}
	r.Again = op.harmless && (r.Outcome == upstream.Failure || r.Outcome == upstream.Busy)
	return r
}

func (c *connector) outcomeOf(ctx context.Context, err error) upstream.Outcome {
	switch {
	case err == nil:
		return upstream.Success
	case attempts.Ended(ctx) != nil:
		return upstream.Canceled
	default:
		return c.cfg.Outcome(err)
	}
}

// hideBadConn keeps database/sql from running a statement again, past the group's limits.
func hideBadConn(err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		return errors.New("rotasql: " + err.Error())
	}
	return err
}
