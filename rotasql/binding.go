package rotasql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/rota/rota/internal/base/attempts"
	"github.com/rota/rota/rotasql/internal/pools"
	"github.com/rota/rota/upstream"
)

// A binding is a session's hold on one member, and usually on one of its connections.
type binding struct {
	*member
	lease  lease
	cancel context.CancelFunc // ends the context of its first statement, which rows or a transaction may still use

	route      *route // nil unless the database is a cluster
	onReplica  bool
	identity   string          // of its server, if that is the primary
	unreplaced context.Context // likewise; see replication.View
	asOf       time.Time       // the latest mark that its server is known to meet
	readOnly   bool            // its caller has said so, for its first statement or its transaction

	outcome  upstream.Outcome // the worst so far
	spoiled  bool             // the caller may have cost it its connection, as by ending a context
	openRows int
	usedAt   time.Time // when its last statement returned

	abandoned     bool // its caller has given up on a statement, and none has worked since
	broken        bool // its driver has returned ErrBadConn, and not because of open rows
	prepareFailed bool // so the last prepared statement was not sent

	conn      *sql.Conn // nil if the member's pool has run a prepared statement
	tx        *sql.Tx   // nil outside a transaction
	txContext context.Context
	stmts     map[*stmt]*sql.Stmt // prepared on tx if there is one, and otherwise on conn
	outer     map[*stmt]*sql.Stmt // those on conn, during a transaction
}

// A runner is a *sql.Conn or a *sql.Tx.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// runner prefers the transaction. If its context has ended it refuses a statement, which
// the connection would run and commit.
func (b *binding) runner() runner {
	if b.tx != nil {
		return b.tx
	}
	return b.conn
}

// longIdle is a gap between statements after which a server may have closed the connection on
// purpose. MySQL and lib/pq then report only a broken connection. A server that has really
// failed is found by the next statement that chooses it.
const longIdle = time.Second

// use runs a statement after the binding's first, and notes its result.
func (b *binding) use(ctx context.Context, run func(context.Context, *binding) error) error {
	wasIdle, due := time.Since(b.usedAt) >= longIdle, ctx.Err() == nil && !b.abandoned
	if due {
		b.sent(ctx)
		b.lease.NextRequest()
	}
	err := run(ctx, b)
	// What follows on a connection that the driver has closed is no answer either.
	if b.abandoned = err != nil && (b.abandoned || due && attempts.Ended(ctx) != nil); !b.abandoned && (due || err == nil) {
		b.answered()
		b.lease.Responded()
	}
	b.usedAt, b.spoiled = time.Now(), b.spoiled || wasIdle && err != nil
	return b.note(ctx, err)
}

// note takes the result of anything after the first answer, and returns err.
func (b *binding) note(ctx context.Context, err error) error {
	switch outcome := b.outcomeOf(ctx, err); {
	case err == nil:
	case outcome == upstream.Success:
		b.spoiled = b.spoiled || endsSession(err)
	case outcome == upstream.Canceled, b.spoiled:
		b.spoiled = true
	case b.outcome == upstream.Failure: // the first has the cause, and the rest only say that the connection is closed
	case outcome == upstream.Busy:
		b.outcome = outcome
		b.lease.SetError(err)
	default:
		b.outcome = upstream.Failure
		b.lease.SetError(err)
	}
	return err
}

// prepare prepares the statement on this binding's connection.
func (b *binding) prepare(ctx context.Context, s *stmt) (*sql.Stmt, error) {
	prepared, err := b.runner().PrepareContext(ctx, s.query.text)
	if err != nil {
		return nil, err
	}
	return b.keep(s, prepared), nil
}

// statement returns s in a form that runs on this binding's connection.
func (b *binding) statement(ctx context.Context, s *stmt) (*sql.Stmt, error) {
	if prepared := b.stmts[s]; prepared != nil {
		return prepared, nil
	}
	if !s.ofDatabase || b.tx == nil {
		return b.prepare(ctx, s)
	}
	if onPool := s.query.claim(b.lease); onPool != nil {
		return b.keep(s, b.tx.StmtContext(ctx, onPool)), nil // this connection may have it already
	}
	prepared, err := b.prepare(ctx, s)
	if err == nil {
		b.prepareForLater(ctx, s.query)
	}
	return prepared, err
}

// prepareForLater prepares a query on the member's pool, which then remembers the connections that
// have it. That takes a connection of its own, which a transaction must not wait for.
func (b *binding) prepareForLater(ctx context.Context, q *preparedQuery) {
	if q.preparing.Swap(true) {
		return
	}
	m, l, values := b.member, b.lease, context.WithoutCancel(ctx)
	m.prepared.use(q.text)
	done := func() { q.preparing.Store(false); m.prepared.release(q) }
	if !m.background.run(func() {
		defer done()
		m.call(values, func(ctx context.Context) { _, _ = q.prepareOn(ctx, l) }) // the next transaction tries again
	}) {
		done()
	}
}

func (b *binding) keep(s *stmt, prepared *sql.Stmt) *sql.Stmt {
	if b.stmts == nil {
		b.stmts = map[*stmt]*sql.Stmt{}
	}
	b.stmts[s] = prepared
	return prepared
}

// forget closes what the binding has made of s.
func (b *binding) forget(s *stmt) (err error) {
	for _, stmts := range [...]map[*stmt]*sql.Stmt{b.stmts, b.outer} {
		if prepared := stmts[s]; prepared != nil {
			delete(stmts, s)
			err = cmp.Or(err, prepared.Close())
		}
	}
	return err
}

// closeConn gives the connection back to the member's pool.
func (b *binding) closeConn() {
	if b.tx != nil {
		_ = b.Rollback()
	}
	for s := range b.stmts {
		_ = b.forget(s) // a broken connection has lost it anyway
	}
	if b.conn != nil {
		_ = b.conn.Close()
		b.conn = nil
	}
}

// release gives back all but the lease.
func (b *binding) release() {
	b.closeConn()
	b.cancel()
}

func (b *binding) begin(ctx context.Context, opts driver.TxOptions) error {
	tx, err := b.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.IsolationLevel(opts.Isolation), ReadOnly: opts.ReadOnly})
	if err == nil {
		b.tx, b.txContext, b.outer, b.stmts = tx, ctx, b.stmts, nil
		b.readOnly = b.cfg.ReadOnly || opts.ReadOnly
	}
	return err
}

// Commit and Rollback implement [driver.Tx].
func (b *binding) Commit() error {
	if err := b.mayGoOn(context.Background()); err != nil && b.tx != nil && !b.readOnly {
		_ = b.Rollback()
		return err
	}
	return b.endTx((*sql.Tx).Commit)
}

func (b *binding) Rollback() error { return b.endTx((*sql.Tx).Rollback) }

func (b *binding) endTx(end func(*sql.Tx) error) error {
	tx := b.tx
	if tx == nil { // the session has been closed
		return sql.ErrTxDone
	}
	b.tx, b.stmts, b.outer = nil, b.outer, nil // its statements close with it
	abandoned := b.txContext.Err() != nil
	err := b.use(b.txContext, func(context.Context, *binding) error { return end(tx) })
	if b.broken, b.readOnly = false, b.cfg.ReadOnly || b.onReplica; abandoned && b.openRows == 0 { // the member's pool would do this too, but we may give the connection back first
		pools.DiscardUnlessResettable(b.conn)
	}
	return err
}
