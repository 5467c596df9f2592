package rotasql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

func TestWhatGoesToAnotherMember(t *testing.T) {
	broken, refused := io.ErrUnexpectedEOF, &net.OpError{Op: "dial", Err: errors.New("refused")}
	for name, c := range map[string]struct {
		first       *server
		write, read string // who answers, without and with ReadOnly
		err         error  // if nobody does
		blamed      bool
	}{
		"refused":                {&server{connect: refused}, "b", "b", nil, true},
		"starting":               {&server{connect: stateError("57P03")}, "b", "b", nil, true},
		"login refused":          {&server{connect: stateError("28P01")}, "b", "b", nil, true},
		"broke in the handshake": {&server{connect: broken}, "b", "b", nil, true},
		"says full after it ran": {&server{send: stateError("53300")}, "", "b", stateError("53300"), true},
		"bad connection":         {&server{send: driver.ErrBadConn}, "", "b", errors.New("rotasql: driver: bad connection"), true},
		"broke after sending":    {&server{send: broken}, "", "b", broken, true},
		"shutting down":          {&server{send: stateError("57P01")}, "", "b", stateError("57P01"), true},
		"broke at the first row": {&server{firstRow: broken}, "", "b", broken, true},
		"broke after a row":      {&server{secondRow: broken}, "a", "a", broken, true},
		"conflict with recovery": {&server{firstRow: stateError("40001")}, "", "b", stateError("40001"), false},
		"a wrong query":          {&server{send: stateError("42601")}, "", "", stateError("42601"), false},
		"wrong at the first row": {&server{firstRow: stateError("22012")}, "", "", stateError("22012"), false},
	} {
		for readOnly, want := range map[bool]string{false: c.write, true: c.read} {
			for _, prepared := range []bool{false, true} {
				db, g := open(t, rotasql.Config{ReadOnly: readOnly}, true, c.first, new(server))
				query := func() (*sql.Rows, error) { return db.Query("") }
				if prepared {
					statement, err := db.Prepare("")
					require.NoError(t, err)
					query = func() (*sql.Rows, error) { return statement.Query() }
				}
				got, err := names(query())
				about := fmt.Sprintf("%s; ReadOnly %v; prepared %v", name, readOnly, prepared)
				assert.Equal(t, want, got, about)
				assert.Equal(t, map[bool]error{false: c.err}[want == "b"], err, about)
				assert.Equal(t, c.blamed, g.Stats()[0].Failures > 0, about)
				assert.Equal(t, c.blamed || g.Stats()[0].Busy > 0, g.Stats()[0].LastError != "", about)
			}
		}
	}
}

func TestDatabaseSQLDoesNotRepeatAStatementAfterTheGroupHasGivenUp(t *testing.T) {
	db, g := open(t, rotasql.Config{}, false, &server{send: driver.ErrBadConn})
	_, err := db.Query("")
	assert.ErrorContains(t, err, "bad connection")
	assert.EqualValues(t, 1, g.Stats()[0].Picks)
}

func TestAStatementGetsPastAllTheConnectionsThatARestartLeftStale(t *testing.T) {
	s := new(server)
	db, g := open(t, rotasql.Config{}, false, s)
	g.Members()[0].Value.SetMaxIdleConns(16)
	var held []*sql.Tx
	for range 16 {
		tx, err := db.Begin()
		require.NoError(t, err)
		held = append(held, tx)
	}
	for _, tx := range held {
		require.NoError(t, tx.Commit())
	}

	s.restarts.Add(1)
	_, err := names(db.Query(""))
	require.NoError(t, err)
	assert.Zero(t, g.Stats()[0].Failures)
}

func TestTransactionStaysOnAMemberThatFails(t *testing.T) {
	second := new(server)
	db, g := open(t, rotasql.Config{ReadOnly: true}, true, &server{send: io.ErrUnexpectedEOF}, second)
	tx, err := db.Begin()
	require.NoError(t, err)
	_, err = tx.Query("")
	assert.Equal(t, io.ErrUnexpectedEOF, err)
	require.NoError(t, tx.Rollback())
	assert.Zero(t, second.runs.Load())
	assert.EqualValues(t, 1, g.Stats()[0].Failures)
	assert.Equal(t, "unexpected EOF", g.Stats()[0].LastError)
}

// endedBy returns a member's figures after an error has closed a transaction's connection.
func endedBy(t *testing.T, cause error) upstream.Stats {
	closed := errors.New("conn closed")
	db, g := open(t, rotasql.Config{}, false, &server{send: cause, rollback: closed})
	tx, err := db.Begin()
	require.NoError(t, err)
	_, err = tx.Query("")
	require.Equal(t, cause, err)
	require.Equal(t, closed, tx.Rollback())
	return g.Stats()[0]
}

func TestTheLastErrorOfATransactionIsWhatBrokeIt(t *testing.T) {
	assert.Equal(t, "SQLSTATE 57P01", endedBy(t, stateError("57P01")).LastError)
}

func TestATransactionThatStaysOpenTooLongBlamesNobody(t *testing.T) {
	for state, failures := range map[stateError]uint64{"25P03": 0, "25P04": 0, "23505": 1} {
		assert.Equal(t, failures, endedBy(t, state).Failures, state)
	}
}

func TestWhatKeepsAMemberCountsAsItsLoad(t *testing.T) {
	db, g := open(t, rotasql.Config{}, false, new(server), new(server))
	twice := func(query func(context.Context, string, ...any) (*sql.Rows, error)) (same bool) {
		first, err1 := names(query(t.Context(), ""))
		second, err2 := names(query(t.Context(), ""))
		require.NoError(t, errors.Join(err1, err2))
		return first == second
	}
	statement, err := db.Prepare("")
	require.NoError(t, err)
	assert.False(t, twice(db.QueryContext))
	assert.False(t, twice(func(context.Context, string, ...any) (*sql.Rows, error) { return statement.Query() }))
	assert.Zero(t, inFlight(g))

	rows, err1 := db.Query("")
	tx, err2 := db.Begin()
	conn, err3 := db.Conn(t.Context())
	require.NoError(t, errors.Join(err1, err2, err3))
	assert.True(t, twice(tx.QueryContext))
	assert.True(t, twice(conn.QueryContext))
	for i, end := range []func() error{rows.Close, tx.Commit, conn.Close} {
		assert.Equal(t, 3-i, inFlight(g))
		require.NoError(t, end())
	}
}

func TestHungMemberIsFoundAndSlowQueriesEjectNobody(t *testing.T) {
	for _, hung := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			db, g := open(t, rotasql.Config{}, false, &server{hung: hung}, new(server))
			var clients sync.WaitGroup
			for range 2 { // so that each member once gets all of the slow ones
				for i := range 201 {
					clients.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
						defer cancel()
						_, _ = names(db.QueryContext(ctx, []string{"5s", "0s"}[i%2]))
					})
					time.Sleep(10 * time.Millisecond)
				}
				clients.Wait()
			}
			assert.Equal(t, hung, g.Stats()[0].Ejections > 0)
			assert.Zero(t, g.Stats()[1].Ejections)
		})
	}
}

func TestSlowQueriesBesideABusyTransactionEjectNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, g := open(t, rotasql.Config{}, false, new(server), new(server))
		var work sync.WaitGroup
		for range 2 { // one on each member
			tx, err := db.Begin()
			require.NoError(t, err)
			work.Go(func() {
				for range 150 {
					_, _ = names(tx.Query("10ms"))
				}
				assert.NoError(t, tx.Commit())
			})
		}
		for range 75 {
			work.Go(func() { _, _ = names(db.Query("a:2s")) })
			time.Sleep(20 * time.Millisecond)
			assert.Equal(t, upstream.Healthy, g.Stats()[0].State)
		}
		work.Wait()
	})
}

func TestStatementBesideOpenRowsBlamesNobody(t *testing.T) {
	s := new(server)
	db, g := open(t, rotasql.Config{}, false, s)
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	first, err := conn.QueryContext(t.Context(), "")
	require.NoError(t, err)
	s.send = io.ErrUnexpectedEOF
	_, err = names(conn.QueryContext(t.Context(), ""))
	require.ErrorIs(t, err, s.send)
	require.NoError(t, errors.Join(first.Err(), first.Close(), conn.Close()))
	assert.Zero(t, g.Stats()[0].Failures)
}

func TestClosingAStatementWaitsForNoMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, _ := open(t, rotasql.Config{}, false, &server{closeTakes: time.Minute})
		statement, err := db.Prepare("")
		require.NoError(t, err)
		began := time.Now()
		require.NoError(t, statement.Close())
		assert.Zero(t, time.Since(began))
		time.Sleep(time.Hour)
	})
}

// lateContext has a deadline that has passed, and a timer that has not fired yet.
type lateContext struct{ context.Context }

func (lateContext) Deadline() (time.Time, bool) { return time.Unix(0, 0), true }

func TestDialThatEndsAtTheCallersDeadlineBlamesNobody(t *testing.T) {
	db, g := open(t, rotasql.Config{}, false, &server{connect: &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}})
	require.ErrorIs(t, db.PingContext(lateContext{t.Context()}), os.ErrDeadlineExceeded)
	assert.Zero(t, g.Stats()[0].Failures)
}

func TestOutcomeOf(t *testing.T) {
	for want, errs := range map[upstream.Outcome][]error{
		upstream.Success:     {nil, sql.ErrNoRows, stateError("23505"), stateError("57014"), stateError("08P01"), stateError("40001"), errors.New("Error 1062 (23000): Duplicate entry"), errors.New("Error 1213 (40001): Deadlock"), errors.New("Error 1290 (HY000): running with the --secure-file-priv option")},
		upstream.Failure:     {io.EOF, stateError("57P01"), errors.New("invalid connection"), fmt.Errorf("query: %w", errors.New("Error 1053 (08S01): Server shutdown")), stateError("25006"), errors.New("Error 1290 (HY000): running with the --read-only option"), poolerError("server conn crashed?")},
		upstream.Unreachable: {driver.ErrBadConn, stateError("53300"), errors.New("Error 1040: Too many connections"), &net.OpError{Op: "dial", Err: context.DeadlineExceeded}, poolerError("query_wait_timeout"), &net.DNSError{}, fmt.Errorf("failed to connect to `user=app`: %w", stateError("28P01"))},
		upstream.Busy:        {fmt.Errorf("canceling statement due to conflict with recovery: %w", stateError("40001"))},
		upstream.Canceled:    {context.Canceled, fmt.Errorf("timeout: %w", context.DeadlineExceeded)},
	} {
		for _, err := range errs {
			assert.Equal(t, want, rotasql.OutcomeOf(err), "%v", err)
		}
	}
}

func ExampleOpenDB() {
	// Each member is a pool of your own, as from sql.Open.
	down, up := sql.OpenDB(&server{connect: errors.New("refused")}), sql.OpenDB(&server{name: "replica 2"})
	defer down.Close()
	defer up.Close()
	replicas, err := upstream.New([]upstream.Member[*sql.DB]{{ID: "1", Value: down}, {ID: "2", Value: up}}, upstream.Config[*sql.DB]{})
	if err != nil {
		panic(err)
	}
	defer replicas.Close()
	db := rotasql.OpenDB(replicas, rotasql.Config{ReadOnly: true})
	defer db.Close()

	var name string
	err = db.QueryRow("SELECT name").Scan(&name)
	fmt.Println(name, err)
	// Output: replica 2 <nil>
}

func TestConnectionThatBreaksAfterItsCallerLeftItIdleBlamesNobody(t *testing.T) {
	for idle, failures := range map[time.Duration]uint64{0: 1, time.Minute: 0} {
		synctest.Test(t, func(t *testing.T) {
			s := new(server)
			db, g := open(t, rotasql.Config{}, false, s)
			tx, err := db.Begin()
			require.NoError(t, err)
			time.Sleep(idle)
			s.restarts.Add(1)
			_, err = names(tx.Query(""))
			require.ErrorIs(t, err, driver.ErrBadConn)
			require.NoError(t, tx.Rollback())
			assert.Equal(t, failures, g.Stats()[0].Failures, idle)
		})
	}
}

func TestAPoolKeepsItsStatementsUnderANewInstance(t *testing.T) {
	a := new(server)
	db, g := open(t, rotasql.Config{}, true, a, new(server))
	prepared, err := db.Prepare("")
	require.NoError(t, err)
	defer prepared.Close()
	answers := func(want string) {
		got, err := names(prepared.Query())
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	list := g.Members()
	for _, list[0].Instance = range []string{"old", "new"} {
		require.NoError(t, g.Update(list))
		answers("a")
	}
	require.NoError(t, g.Drain("a"))
	answers("b") // which closes the statements of members that have gone
	require.NoError(t, g.Resume("a"))
	answers("a")
	assert.EqualValues(t, 1, a.prepares.Load())
}
