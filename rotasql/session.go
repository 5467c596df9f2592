package rotasql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"runtime"
	"strings"

	"github.com/rota/rota/rotasql/internal/pools"
	"github.com/rota/rota/upstream"
)

// A session is what the returned database takes for a connection. Its first statement binds
// it to a member, until it goes back to that database's pool. Only after a failure does it
// matter whether it serves one statement or a *sql.Conn.
// database/sql never uses it on two goroutines at once.
type session struct {
	*connector
	bound     *binding // nil, or the next field
	binding   binding
	takenWith context.Context // when it left the pool; nil if database/sql has not said
	held      bool            // it is known to serve a *sql.Conn
}

// isHeld reports whether the session serves a *sql.Conn.
func (s *session) isHeld() bool {
	s.held = s.held || strings.HasPrefix(calledMethod(), "(*Conn).")
	return s.held
}

// calledMethod returns the method of database/sql that the user has called, as in "(*Conn).ExecContext".
// Different ones make the same calls to a driver, so only the call stack can tell. Reading it is too
// slow for every statement.
func calledMethod() (method string) {
	var callers [32]uintptr // twice the longest way from such a method to here
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if name, inSQL := strings.CutPrefix(frame.Function, "database/sql."); inSQL {
			method = name
		} else if method != "" { // the rest is the caller's own
			break
		}
	}
	return method
}

// takenForReading is false for a *sql.Conn that was taken with no mark, and so may write later.
func (s *session) takenForReading() bool {
	if s.takenWith == nil {
		return false
	}
	_, marked := markOf(s.takenWith)
	return marked
}

// readsOnly reports whether the caller says so of some work.
func (s *session) readsOnly(ctx context.Context) bool {
	if s.roles == nil {
		return s.cfg.ReadOnly
	}
	_, marked := markOf(ctx)
	return marked
}

// IsValid is how database/sql says that the session is going back to the pool.
func (s *session) IsValid() bool {
	s.unbind()
	s.held, s.takenWith = false, nil
	return true
}

// ResetSession also lets database/sql keep a session whose transaction's context has ended.
func (s *session) ResetSession(ctx context.Context) error {
	s.takenWith = ctx
	return nil
}

// Close finds the session still bound only if database/sql has skipped IsValid, to throw the
// connection away. The real one must go too, or the next caller gets its role and its locks.
func (s *session) Close() error {
	if b := s.bound; b != nil && b.conn != nil {
		pools.Discard(b.conn)
	}
	s.unbind()
	return nil
}

func (s *session) unbind() {
	if b := s.bound; b != nil {
		s.bound = nil
		if b.release(); b.abandoned && b.outcome == upstream.Success {
			b.outcome = upstream.Canceled
		}
		b.lease.Done(b.outcome)
		*b = binding{}
	}
}

// CheckNamedValue leaves every argument to the member's driver.
func (*session) CheckNamedValue(*driver.NamedValue) error { return nil }

func argsOf(values []driver.NamedValue) []any {
	args := make([]any, len(values))
	for i, v := range values {
		if args[i] = v.Value; v.Name != "" {
			args[i] = sql.Named(v.Name, v.Value)
		}
	}
	return args
}

func (s *session) ExecContext(ctx context.Context, query string, values []driver.NamedValue) (result driver.Result, err error) {
	err = s.do(ctx, operation{readOnly: s.readsOnly(ctx), run: func(ctx context.Context, b *binding) (err error) {
		result, err = b.runner().ExecContext(ctx, query, argsOf(values)...)
		return err
	}})
	return result, err
}

func (s *session) QueryContext(ctx context.Context, query string, values []driver.NamedValue) (driver.Rows, error) {
	return s.query(ctx, false, func(ctx context.Context, b *binding) (*sql.Rows, error) {
		return b.runner().QueryContext(ctx, query, argsOf(values)...)
	})
}

// query reads the first row ahead if the query could still go to another member. Some
// drivers report a query's failure only there.
func (s *session) query(ctx context.Context, anyConn bool, start func(context.Context, *binding) (*sql.Rows, error)) (driver.Rows, error) {
	var r *rows
	readOnly := s.readsOnly(ctx)
	readAhead := readOnly && s.bound == nil
	err := s.do(ctx, operation{readOnly: readOnly, anyConn: anyConn, run: func(attempt context.Context, b *binding) error {
		r = nil
		source, err := start(attempt, b)
		if err != nil {
			return err
		}
		if r, err = newRows(ctx, b, source); err != nil || !readAhead {
			return err
		}
		return r.readAhead()
	}})
	if r == nil || s.bound == nil {
		return nil, err
	}
	return r, nil // Next returns the error of a wrong query, as it does on the member
}

func (s *session) Ping(ctx context.Context) error {
	return s.do(ctx, operation{harmless: true, run: func(ctx context.Context, b *binding) error { return b.conn.PingContext(ctx) }})
}

func (s *session) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	opts.ReadOnly = opts.ReadOnly || s.roles != nil && s.readsOnly(ctx) // its statements may have no mark
	if err := s.do(ctx, operation{harmless: true, run: func(ctx context.Context, b *binding) error { return b.begin(ctx, opts) }}); err != nil {
		return nil, err
	}
	s.bound.txContext = ctx // which ends a moment before the attempt's
	return s.bound, nil
}

// Begin and Prepare complete [driver.Conn]. database/sql does not call them.
func (s *session) Begin() (driver.Tx, error) {
	return s.BeginTx(context.Background(), driver.TxOptions{})
}

func (s *session) Prepare(query string) (driver.Stmt, error) {
	return s.PrepareContext(context.Background(), query)
}
