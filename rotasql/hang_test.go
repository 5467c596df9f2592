package rotasql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

// steadily starts work every 10 ms, with a deadline of 5 s, and returns how many failed.
func steadily(t *testing.T, count int, work func(context.Context) error) int {
	var running sync.WaitGroup
	var failed atomic.Int64
	for range count {
		running.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			if work(ctx) != nil {
				failed.Add(1)
			}
		})
		time.Sleep(10 * time.Millisecond)
	}
	running.Wait()
	return int(failed.Load())
}

func TestOnlyWhatMayRunAgainIsRescued(t *testing.T) {
	for _, readOnly := range []bool{true, false} {
		for _, prepared := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				a, b := &server{hung: true}, new(server)
				db, g := open(t, rotasql.Config{ReadOnly: readOnly}, false, a, b)
				statement, err := db.Prepare("")
				require.NoError(t, err)
				defer statement.Close()
				lost := steadily(t, 100, func(ctx context.Context) (err error) {
					if prepared {
						_, err = names(statement.QueryContext(ctx))
					} else {
						_, err = names(db.QueryContext(ctx, ""))
					}
					return err
				})
				if readOnly {
					assert.Zero(t, lost)
					assert.Positive(t, g.Totals().Rescues)
				} else {
					assert.Positive(t, lost)
					assert.EqualValues(t, 100, a.runs.Load()+b.runs.Load())
				}
			})
		}
	}
}

func TestReadsInAFullPoolMoveOnlyAfterAnUnansweredPing(t *testing.T) {
	for _, hangs := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			a, b := new(server), new(server)
			db, g := open(t, rotasql.Config{ReadOnly: true}, false, a, b)
			g.Members()[0].Value.SetMaxOpenConns(2)
			a.frozen.Store(hangs)
			require.NoError(t, g.Drain("b"))
			var work sync.WaitGroup
			work.Go(func() {
				name, err := names(db.QueryContext(t.Context(), "a:5s"))
				assert.NoError(t, err)
				assert.Equal(t, map[bool]string{false: "a", true: "b"}[hangs], name)
			})
			work.Go(func() { // its end makes room for a ping
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
				defer cancel()
				_, _ = db.ExecContext(ctx, "a:5s")
			})
			synctest.Wait()
			require.NoError(t, g.Resume("b"))
			assert.Zero(t, steadily(t, 600, func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				_, err := db.ExecContext(ctx, "")
				return err
			}), "those that wait for a connection move at once")
			work.Wait()
		})
	}
}

func TestHangInsideTransactionsIsFound(t *testing.T) {
	for _, query := range []string{"hangs", "2s"} {
		synctest.Test(t, func(t *testing.T) {
			a := new(server)
			db, g := open(t, rotasql.Config{}, false, a, new(server))
			var work sync.WaitGroup
			var txs []*sql.Tx
			for range 12 {
				tx, err := db.Begin()
				require.NoError(t, err)
				txs = append(txs, tx)
			}
			a.frozen.Store(query == "hangs")
			for _, tx := range txs {
				work.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
					defer cancel()
					for err := error(nil); err == nil; time.Sleep(10 * time.Millisecond) {
						_, err = names(tx.QueryContext(ctx, "a:"+query))
					}
					assert.NoError(t, tx.Rollback())
				})
				time.Sleep(20 * time.Millisecond)
			}
			time.Sleep(time.Second)
			assert.Equal(t, query == "hangs", g.Stats()[0].State == upstream.Ejected)
			work.Wait()
		})
	}
}

func TestPingHasTheContextsValuesAndDoesNotHoldUpClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		seen := make(chan any, 10)
		s := &server{hung: true, ignoresContext: true, onPing: func(ctx context.Context) { seen <- ctx.Value(key{}) }}
		db, _ := open(t, rotasql.Config{}, false, s)
		go func() { _, _ = db.ExecContext(context.WithValue(t.Context(), key{}, "token"), "") }()
		assert.Equal(t, "token", <-seen)
		began := time.Now()
		require.NoError(t, db.Close())
		assert.Less(t, time.Since(began), time.Second)
		time.Sleep(2 * time.Hour)
	})
}

func TestCheckGetsAheadOfTheStatementsAtAFullPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, g := open(t, rotasql.Config{}, false, new(server))
		pool := g.Members()[0].Value
		pool.SetMaxOpenConns(2)
		var work sync.WaitGroup
		for range 1000 {
			work.Go(func() { _, _ = db.Exec("20ms") })
			synctest.Wait()
		}
		began := time.Now()
		for range 10 {
			require.NoError(t, pool.Ping())
		}
		assert.Less(t, time.Since(began), 2*time.Second)
		work.Wait()
	})
}

func TestOverloadAtAFullPoolServesAsMuchAsThePoolAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, g := open(t, rotasql.Config{}, false, new(server))
		pool := g.Members()[0].Value
		pool.SetMaxOpenConns(10)
		servedBy := func(db *sql.DB) int64 {
			var served atomic.Int64
			var work sync.WaitGroup
			for range 2000 { // at twice the capacity
				work.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
					defer cancel()
					if _, err := db.ExecContext(ctx, "49ms"); err == nil {
						served.Add(1)
					}
				})
				time.Sleep(2500 * time.Microsecond)
			}
			work.Wait()
			return served.Load()
		}
		assert.InEpsilon(t, servedBy(pool), servedBy(db), 0.1)
	})
}

func TestWritesLeaveAMemberThatIsReadOnlyOrHasNoServer(t *testing.T) {
	for refusal, mostLost := range map[error]int{stateError("25006"): 10, poolerError("query_wait_timeout"): 0} {
		synctest.Test(t, func(t *testing.T) {
			db, _ := open(t, rotasql.Config{}, false, &server{send: refusal}, new(server))
			assert.LessOrEqual(t, steadily(t, 200, func(ctx context.Context) error {
				_, err := db.ExecContext(ctx, "")
				return err
			}), mostLost)
		})
	}
}

func TestAWriteInAReadOnlyTransactionBlamesNobody(t *testing.T) {
	db, g := open(t, rotasql.Config{}, false, &server{send: stateError("25006")})
	tx, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	require.NoError(t, err)
	_, err = tx.Exec("")
	require.ErrorIs(t, err, stateError("25006"))
	require.NoError(t, tx.Rollback())
	assert.Zero(t, g.Stats()[0].Failures)
}

func TestAConnectionPreparesAStatementOnce(t *testing.T) {
	for _, inTransaction := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			a, b := new(server), new(server)
			db, g := open(t, rotasql.Config{}, false, a, b)
			for _, m := range g.Members() {
				m.Value.SetMaxOpenConns(2)
			}
			statement, err := db.Prepare("50ms")
			require.NoError(t, err)
			defer statement.Close()
			assert.Zero(t, steadily(t, 100, func(ctx context.Context) error {
				if !inTransaction {
					_, err := statement.ExecContext(ctx)
					return err
				}
				tx, err := db.BeginTx(ctx, nil)
				if err == nil {
					_, err = tx.StmtContext(ctx, statement).ExecContext(ctx)
					assert.NoError(t, tx.Commit())
				}
				return err
			}))
			assert.LessOrEqual(t, a.prepares.Load()+b.prepares.Load(), map[bool]int64{false: 4, true: 8}[inTransaction])
		})
	}
}

func TestRawRunsOnceOnTheMembersConnection(t *testing.T) {
	s := new(server)
	db, g := open(t, rotasql.Config{}, false, s)
	held, err := db.Conn(t.Context())
	require.NoError(t, err)
	calls := 0
	require.ErrorIs(t, rotasql.Raw(held, func(driverConn any) error {
		calls++
		assert.Same(t, s, driverConn.(conn).server)
		return driver.ErrBadConn
	}), driver.ErrBadConn)
	assert.Equal(t, []any{1, int64(1), uint64(0)}, []any{calls, s.closes.Load(), g.Stats()[0].Failures})
}
