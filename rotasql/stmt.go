package rotasql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// A stmt is a prepared statement of one session. It is prepared again wherever it runs.
type stmt struct {
	session *session
	query   *preparedQuery
	madeIn  int // the session's uses
}

// PrepareContext leaves an unbound session so, because its statement is still to choose a member.
func (s *session) PrepareContext(ctx context.Context, text string) (driver.Stmt, error) {
	st := &stmt{s, s.prepared.use(text), s.uses}
	if s.bound == nil && !s.cfg.ReadOnly {
		s.isHeld() // a *sql.Conn cannot be seen later, when its *sql.Stmt calls
	}
	var err error
	switch {
	case s.bound != nil:
		err = s.bound.use(ctx, func(b *binding) error {
			_, err := b.prepare(ctx, st)
			return err
		})
	case !st.query.preparedAnywhere(): // a wrong query must fail here
		err = s.do(ctx, operation{harmless: true, anyConn: true, run: func(b *binding) error {
			_, err := st.query.prepareOn(ctx, b.lease)
			return err
		}})
		s.unbind()
	}
	if err != nil {
		_ = st.Close()
		return nil, err
	}
	return st, nil
}

// alone reports whether the statement is all that the session is used for this time. One
// that has been in the pool with its session belongs to the database, and not to a *sql.Conn.
// The member's pool can then run it, on a connection that has it prepared already.
func (st *stmt) alone() bool { return st.session.bound == nil && st.madeIn != st.session.uses }

func (st *stmt) on(ctx context.Context, b *binding) (prepared *sql.Stmt, err error) {
	switch {
	case b.broken: // in a transaction, the caller's *sql.Stmt and the member's would each make three tries
		return nil, driver.ErrBadConn
	case b.conn == nil:
		prepared, err = st.query.prepareOn(ctx, b.lease)
	default:
		prepared, err = b.statement(ctx, st)
	}
	b.prepareFailed = err != nil
	return prepared, err
}

func (st *stmt) ExecContext(ctx context.Context, values []driver.NamedValue) (result driver.Result, err error) {
	s := st.session
	err = s.do(ctx, operation{harmless: s.cfg.ReadOnly, anyConn: st.alone(), run: func(b *binding) error {
		prepared, err := st.on(ctx, b)
		if err == nil {
			result, err = prepared.ExecContext(ctx, argsOf(values)...)
		}
		return err
	}})
	return result, err
}

func (st *stmt) QueryContext(ctx context.Context, values []driver.NamedValue) (driver.Rows, error) {
	return st.session.query(ctx, st.alone(), func(b *binding) (*sql.Rows, error) {
		prepared, err := st.on(ctx, b)
		if err != nil {
			return nil, err
		}
		return prepared.QueryContext(ctx, argsOf(values)...)
	})
}

func (st *stmt) Close() (err error) {
	if b := st.session.bound; b != nil {
		err = b.forget(st)
	}
	st.session.prepared.release(st.query)
	return err
}

// NumInput leaves the count to the member's driver.
func (*stmt) NumInput() int { return -1 }

// Exec and Query complete [driver.Stmt]. database/sql does not call them.
func (*stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (*stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
