package rotasql_test

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

// The tests here use a scripted driver, for faults that a real server gives only by chance.
// Those on real servers are in the module fleet/integration, which has the drivers.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server answers a query with one row, which has its name.
type server struct {
	name string
	// Each of these is the error at one step, or nil.
	connect, send, firstRow, secondRow, rollback error

	onRun          func()
	onPing         func(context.Context)
	hung           bool
	frozen         atomic.Bool  // as hung, but it can end
	ignoresContext bool         // as lib/pq does
	dead           atomic.Bool  // its checks fail
	dialTakes      atomic.Int64 // a time.Duration
	standby        atomic.Bool
	offset         atomic.Int64  // in its log
	closeTakes     time.Duration // for a prepared statement
	runs           atomic.Int64
	prepares       atomic.Int64
	closes         atomic.Int64 // of connections
	restarts       atomic.Int64 // each makes the earlier connections stale
}

func (s *server) Driver() driver.Driver { return nil }
func (s *server) Connect(ctx context.Context) (driver.Conn, error) {
	if takes := time.Duration(s.dialTakes.Load()); takes > 0 && !pause.For(ctx, takes) {
		return nil, ctx.Err()
	}
	return conn{server: s, madeAfter: s.restarts.Load()}, s.connect
}

type conn struct {
	*server
	driver.Conn // what database/sql never calls

	madeAfter int64 // so many restarts
}

// wait takes as long as the query says, as in "300ms", or in "a:300ms" for one server.
func (c conn) wait(ctx context.Context, query string) error {
	if c.madeAfter != c.restarts.Load() {
		return driver.ErrBadConn
	}
	takes, _ := time.ParseDuration(strings.TrimPrefix(query, c.name+":"))
	if c.hung {
		takes = time.Hour
	}
	if c.ignoresContext {
		ctx = context.WithoutCancel(ctx)
	}
	for takes += time.Millisecond; takes > 0 || c.frozen.Load(); takes = 0 {
		if !pause.For(ctx, cmp.Or(takes, 10*time.Millisecond)) {
			return ctx.Err()
		}
	}
	return c.send
}

func (c conn) Close() error    { c.closes.Add(1); return nil }
func (c conn) Commit() error   { return nil }
func (c conn) Rollback() error { return c.rollback }

func (c conn) Ping(ctx context.Context) error {
	if c.onPing != nil {
		c.onPing(ctx)
	}
	return c.wait(ctx, "")
}

func (c conn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) { return c, nil }

func (c conn) QueryContext(ctx context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	if strings.Contains(query, "pg_is_in_recovery") { // a cluster's check
		if c.dead.Load() {
			return nil, io.ErrUnexpectedEOF
		}
		offset := c.offset.Load()
		return &oneRow{values: []driver.Value{c.standby.Load(), false, offset, int64(1), int64(1), offset, c.name}}, c.wait(ctx, "")
	}
	if c.runs.Add(1); c.onRun != nil {
		c.onRun()
	}
	return &rows{server: c.server}, c.wait(ctx, query)
}

func (c conn) ExecContext(ctx context.Context, query string, _ []driver.NamedValue) (driver.Result, error) {
	_, err := c.QueryContext(ctx, query, nil)
	return driver.ResultNoRows, err
}

func (c conn) PrepareContext(_ context.Context, query string) (driver.Stmt, error) {
	c.prepares.Add(1)
	return stmt{conn: c, query: query}, nil
}

type stmt struct {
	driver.Stmt
	conn  conn
	query string
}

func (s stmt) Close() error {
	time.Sleep(s.conn.closeTakes)
	return nil
}

func (stmt) NumInput() int { return 0 }
func (s stmt) QueryContext(ctx context.Context, _ []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, nil)
}

func (s stmt) ExecContext(ctx context.Context, _ []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, nil)
}

type rows struct {
	*server
	read int
}

func (*rows) Columns() []string { return []string{"name"} }
func (*rows) Close() error      { return nil }
func (r *rows) Next(dest []driver.Value) error {
	if r.read++; r.read > 1 {
		return cmp.Or(r.secondRow, io.EOF)
	}
	dest[0] = r.name
	return r.firstRow
}

type oneRow struct{ values []driver.Value }

func (r *oneRow) Columns() []string { return make([]string, len(r.values)) }
func (*oneRow) Close() error        { return nil }
func (r *oneRow) Next(dest []driver.Value) error {
	copy(dest, r.values)
	return nil
}

type stateError string

func (e stateError) Error() string    { return "SQLSTATE " + string(e) }
func (e stateError) SQLState() string { return string(e) }

// open makes each server the backup of the one before, if they are ranked.
func open(t *testing.T, cfg rotasql.Config, ranked bool, servers ...*server) (*sql.DB, *upstream.Group[*sql.DB]) {
	g, err := upstream.New(membersOf(t, ranked, servers), upstream.Config[*sql.DB]{})
	require.NoError(t, err)
	db := rotasql.OpenDB(g, cfg)
	t.Cleanup(func() {
		assert.Zero(t, inFlight(g))
		assert.NoError(t, errors.Join(db.Close(), g.Close()))
	})
	return db, g
}

func membersOf(t *testing.T, ranked bool, servers []*server) (members []upstream.Member[*sql.DB]) {
	for i, s := range servers {
		if name := string(rune('a' + i)); s.name != name { // an earlier database may be pinging it
			s.name = name
		}
		m := upstream.Member[*sql.DB]{ID: s.name, Value: sql.OpenDB(s)}
		if ranked {
			m.Priority = i
		}
		members = append(members, m)
		t.Cleanup(func() {
			assert.Zero(t, m.Value.Stats().InUse)
			assert.NoError(t, m.Value.Close())
		})
	}
	return members
}

func inFlight(g *upstream.Group[*sql.DB]) (total int) {
	for _, s := range g.Stats() {
		total += s.InFlight
	}
	return total
}

// names reads a query's rows.
func names(r *sql.Rows, err error) (all string, _ error) {
	if err != nil {
		return "", err
	}
	defer r.Close()
	for r.Next() {
		var name string
		if err := r.Scan(&name); err != nil {
			return all, err
		}
		all += name
	}
	return all, r.Err()
}

// A poolerError is PgBouncer's, as pgx gives it.
type poolerError string

func (e poolerError) Error() string  { return "FATAL: " + string(e) + " (SQLSTATE 08P01)" }
func (poolerError) SQLState() string { return "08P01" }
