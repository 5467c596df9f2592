package rotasql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotasql"
)

// A runner is a *sql.DB, a *sql.Conn or a *sql.Tx.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// everyWay calls test with each way to run one statement on a database.
func everyWay(t *testing.T, test func(t *testing.T, run func(*sql.DB) error)) {
	for _, on := range []string{"DB", "Conn", "Tx"} {
		for _, call := range []string{"Exec", "Query", "Stmt.Exec", "Stmt.Query"} {
			t.Run(on+"/"+call, func(t *testing.T) {
				test(t, func(db *sql.DB) (err error) {
					var r runner = db
					switch on {
					case "Conn":
						conn, err := db.Conn(t.Context())
						require.NoError(t, err)
						defer conn.Close()
						r = conn
					case "Tx":
						tx, err := db.Begin()
						require.NoError(t, err)
						defer tx.Rollback() //nolint:errcheck // the connection may be broken
						r = tx
					}
					statement, err := r.PrepareContext(t.Context(), "")
					require.NoError(t, err)
					defer statement.Close()
					switch call {
					case "Exec":
						_, err = r.ExecContext(t.Context(), "")
					case "Query":
						_, err = names(r.QueryContext(t.Context(), ""))
					case "Stmt.Exec":
						_, err = statement.Exec()
					default:
						_, err = names(statement.Query())
					}
					return err
				})
			})
		}
	}
}

func fill(t *testing.T, pool *sql.DB, idle int) *sql.DB {
	pool.SetMaxIdleConns(idle)
	for range idle {
		conn, err := pool.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
	}
	return pool
}

func TestAWriteRunsAsOftenAsOnTheMember(t *testing.T) {
	everyWay(t, func(t *testing.T, run func(*sql.DB) error) {
		for _, idle := range []int{1, 16} {
			for _, dies := range []bool{false, true} {
				newServer := func() *server {
					s := &server{send: driver.ErrBadConn}
					if dies {
						s.onRun = func() { s.connect = &net.OpError{Op: "dial", Err: errors.New("refused")} }
					}
					return s
				}
				alone, first, second := newServer(), newServer(), new(server)
				bare := fill(t, sql.OpenDB(alone), idle)
				require.Error(t, run(bare))
				require.NoError(t, bare.Close())

				db, g := open(t, rotasql.Config{}, true, first, second)
				fill(t, g.Members()[0].Value, idle)
				assert.Error(t, run(db))
				assert.Positive(t, first.runs.Load())
				assert.LessOrEqual(t, first.runs.Load(), alone.runs.Load(), "%d idle; dies %v", idle, dies)
				assert.Zero(t, second.runs.Load())
			}
		}
	})
}

func TestAReadThatBreaksEveryConnectionSpendsItsAttempts(t *testing.T) {
	var servers []*server
	for range 8 {
		servers = append(servers, &server{send: driver.ErrBadConn})
	}
	db, g := open(t, rotasql.Config{ReadOnly: true}, false, servers...)
	_, err := names(db.Query(""))
	require.Error(t, err)
	assert.EqualValues(t, 2, g.Totals().Retries)
}

func TestADiscardedConnectionIsClosed(t *testing.T) {
	raw := func(conn *sql.Conn, f func() error) {
		_, _ = conn.ExecContext(context.Background(), "")
		_ = conn.Raw(func(any) error { return f() })
	}
	bad := func() error { return driver.ErrBadConn }
	for name, c := range map[string]struct {
		send   error
		use    func(*sql.Conn)
		closes int64
	}{
		"kept":                  {nil, func(conn *sql.Conn) { raw(conn, func() error { return assert.AnError }) }, 0},
		"by Raw":                {nil, func(conn *sql.Conn) { raw(conn, bad) }, 1},
		"after a full disk":     {stateError("53100"), func(conn *sql.Conn) { raw(conn, bad) }, 1},
		"after a wrong query":   {stateError("42601"), func(conn *sql.Conn) { raw(conn, bad) }, 1},
		"by a panic within Raw": {nil, func(conn *sql.Conn) { assert.Panics(t, func() { raw(conn, func() error { panic("bug") }) }) }, 1},
		"by a transaction's context": {nil, func(conn *sql.Conn) {
			ctx, cancel := context.WithCancel(context.Background())
			_, _ = conn.BeginTx(ctx, nil)
			cancel()
			synctest.Wait()
		}, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			alone, member := &server{send: c.send}, &server{send: c.send}
			bare := sql.OpenDB(alone)
			defer bare.Close()
			through, _ := open(t, rotasql.Config{}, false, member)
			for _, db := range []*sql.DB{bare, through} {
				conn, err := db.Conn(t.Context())
				require.NoError(t, err)
				c.use(conn)
				_ = conn.Close()
			}
			assert.Equal(t, c.closes, alone.closes.Load(), name)
			assert.Equal(t, c.closes, member.closes.Load(), name)
		})
	}
}
