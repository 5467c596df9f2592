package rotasql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
)

// A stmt is a prepared statement of one session. It is prepared again wherever it runs.
type stmt struct {
	session *session
	query   *preparedQuery
	// ofDatabase is for a statement from DB.Prepare. The member's pool can run it, and knows which
	// connections have it prepared already.
	ofDatabase bool
}

// PrepareContext leaves an unbound session so, because its statement is still to choose a member.
func (s *session) PrepareContext(ctx context.Context, text string) (driver.Stmt, error) {
	method := calledMethod()
	ofConn := strings.HasPrefix(method, "(*Conn).")
	s.held = s.held || ofConn // that cannot be seen later, when its *sql.Stmt calls
	st := &stmt{s, s.prepared.use(text), !ofConn && !strings.HasPrefix(method, "(*Tx).Prepare")}
	var err error
	switch {
	case s.bound != nil:
		err = s.bound.use(ctx, func(ctx context.Context, b *binding) error {
			_, err := b.statement(ctx, st)
			return err
		})
	case !st.query.preparedAnywhere(): // a wrong query must fail here
		err = s.do(ctx, operation{harmless: true, anyConn: true, run: func(ctx context.Context, b *binding) error {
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

// alone reports whether the statement is all that the session is used for this time.
func (st *stmt) alone() bool { return st.session.bound == nil && st.ofDatabase }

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
	err = s.do(ctx, operation{readOnly: s.readsOnly(ctx), anyConn: st.alone(), run: func(ctx context.Context, b *binding) error {
		prepared, err := st.on(ctx, b)
		if err == nil {
			result, err = prepared.ExecContext(ctx, argsOf(values)...)
		}
		return err
	}})
	return result, err
}

func (st *stmt) QueryContext(ctx context.Context, values []driver.NamedValue) (driver.Rows, error) {
	return st.session.query(ctx, st.alone(), func(ctx context.Context, b *binding) (*sql.Rows, error) {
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
