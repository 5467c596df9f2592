package sqltest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

// A dialect has the statements that differ between the servers.
type dialect struct {
	driver, options     string
	start               func(testing.TB) *testserver.Server
	arg, sleep, session string
	own                 []statement // with what only this driver has
}

type statement struct {
	text string
	args []any
}

var postgres = dialect{"pgx", "", testserver.Postgres, "$1", "SELECT 1 FROM pg_sleep(5)", "SELECT pg_backend_pid()", []statement{
	{"SELECT @a::int + @b::int", []any{pgx.NamedArgs{"a": 1, "b": 2}}},
	{"SELECT $1::int[], $2::jsonb", []any{[]int32{1, 2}, map[string]int{"a": 1}}},
	{"SELECT $1::text", []any{pgx.QueryExecModeSimpleProtocol, "x"}},
	{"SELECT 1 / (2 - n) FROM generate_series(1, 3) n", nil},
}}

var mariaDB = dialect{"mysql", "?multiStatements=true&parseTime=true", testserver.MariaDB, "?", "SELECT SLEEP(5)", "SELECT CONNECTION_ID()", []statement{
	{"SELECT ?", []any{uint64(1 << 63)}},
	{"SELECT 1 AS a; SELECT 'x' AS b, 2 AS c FROM DUAL WHERE false; SELECT 3 AS d", nil},
	{"SELECT 1 FROM DUAL WHERE false; SELECT 2", nil},
	{"SELECT 1; SELEKT 2", nil},
	{"SELECT (SELECT id FROM things)", nil},
}}

// openBoth returns a pool, and rotasql over a group that has it twice.
func openBoth(t testing.TB, d dialect, url string, cfg rotasql.Config) (member, through *sql.DB, g *upstream.Group[*sql.DB]) {
	member, err := sql.Open(d.driver, url+d.options)
	require.NoError(t, err)
	g, err = upstream.New([]upstream.Member[*sql.DB]{{ID: "a", Value: member}, {ID: "b", Value: member}}, upstream.Config[*sql.DB]{})
	require.NoError(t, err)
	through = rotasql.OpenDB(g, cfg)
	t.Cleanup(func() { assert.NoError(t, errors.Join(through.Close(), g.Close(), member.Close())) })
	return member, through, g
}

// A transcript is everything that a program could see.
type transcript []string

func (s *transcript) add(values ...any) { *s = append(*s, fmt.Sprint(values...)) }

func (s *transcript) failed(step string, err error) bool {
	s.add(step, fmt.Sprintf(": %T %[1]v", err))
	return err != nil
}

func (s *transcript) result(r sql.Result, err error) {
	if !s.failed("exec", err) {
		s.add(r.RowsAffected())
		s.add(r.LastInsertId())
	}
}

func (s *transcript) rows(r *sql.Rows, err error) {
	if s.failed("query", err) {
		return
	}
	defer r.Close()
	for more := true; more; more = r.NextResultSet() {
		types, _ := r.ColumnTypes()
		values, targets := make([]any, len(types)), make([]any, len(types))
		for i, c := range types {
			targets[i] = &values[i]
			s.add(c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.Length()), fmt.Sprint(c.Nullable()), fmt.Sprint(c.DecimalSize()))
		}
		for r.Next() {
			s.add(r.Scan(targets...), fmt.Sprintf("%#v", values))
		}
	}
	s.failed("rows", r.Err())
}

func (d dialect) exercise(t *testing.T, db *sql.DB) (s transcript) {
	ctx := t.Context()
	_, _ = db.Exec("DROP TABLE IF EXISTS things")
	s.result(db.Exec("CREATE TABLE things (id int PRIMARY KEY, name varchar(20), price numeric(6,2) NOT NULL DEFAULT 1.5, day date)"))
	s.result(db.Exec("INSERT INTO things (id, name, day) VALUES (1, 'one', '2020-01-02'), (2, '', NULL), (3, NULL, NULL)"))
	byID := "SELECT * FROM things WHERE id = " + d.arg
	for _, q := range append([]statement{
		{"SELECT * FROM things ORDER BY id", nil}, {byID, []any{2}}, {byID, []any{9}}, {byID, []any{sql.NullInt64{Int64: 1, Valid: true}}},
		{byID, []any{sql.Named("id", 1)}}, {byID, nil}, {byID, []any{1, 2}}, {byID, []any{struct{}{}}}, {"SELEKT", nil},
	}, d.own...) {
		s.rows(db.Query(q.text, q.args...))
		if prepared, err := db.Prepare(q.text); !s.failed("prepare", err) {
			s.rows(prepared.Query(q.args...))
			s.rows(prepared.Query(q.args...))
			s.failed("close", prepared.Close())
		}
	}
	_, err := db.Exec("INSERT INTO things (id) VALUES (1)")
	s.failed("constraint", err)
	switch err.(type) { //nolint:errorlint // GORM looks only at the outermost error.
	case *pgconn.PgError, *mysql.MySQLError:
	default:
		t.Errorf("the error is a %T", err)
	}

	insert, err := db.Prepare("INSERT INTO things (id) VALUES (" + d.arg + ")")
	require.NoError(t, err)
	defer insert.Close()
	for id, opts := range []*sql.TxOptions{nil, nil, {ReadOnly: true}, {Isolation: sql.LevelSerializable}, {Isolation: sql.LevelLinearizable}} {
		tx, err := db.BeginTx(ctx, opts)
		if s.failed("begin", err) {
			continue
		}
		s.result(tx.Stmt(insert).Exec(10 + id))
		// A new text each time, because pgx's error depends on whether the connection has prepared it before.
		s.rows(tx.Query(fmt.Sprintf("SELECT count(*) FROM things /* %d */", time.Now().UnixNano())))
		s.rows(db.Query("SELECT count(*) FROM things"))
		s.failed("end", []func() error{tx.Rollback, tx.Commit}[min(id, 1)]())
	}

	conn, err := db.Conn(ctx)
	require.NoError(t, err)
	session, err := conn.PrepareContext(ctx, d.session)
	require.NoError(t, err)
	var first, later int
	require.NoError(t, session.QueryRow().Scan(&first))
	s.result(conn.ExecContext(ctx, "CREATE TEMPORARY TABLE mine (id int)"))
	s.result(conn.ExecContext(ctx, "SELEKT"))
	tx, err := conn.BeginTx(ctx, nil)
	require.NoError(t, err)
	s.result(tx.Exec("INSERT INTO mine VALUES (1)"))
	s.failed("commit", tx.Commit())
	s.rows(conn.QueryContext(ctx, "SELECT * FROM mine"))
	require.NoError(t, session.QueryRow().Scan(&later))
	assert.Equal(t, first, later)
	s.result(conn.ExecContext(ctx, "DROP TABLE mine"))
	s.failed("close", errors.Join(session.Close(), conn.Close()))

	short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, db.QueryRowContext(short, d.sleep).Scan(new(int)), context.DeadlineExceeded)
	short, cancel = context.WithCancel(ctx)
	tx, err = db.BeginTx(short, nil)
	require.NoError(t, err)
	s.result(tx.Stmt(insert).Exec(20))
	cancel()
	assert.Error(t, tx.Commit())
	s.rows(db.Query("SELECT id FROM things ORDER BY id"))
	s.failed("ping", db.Ping())
	return s
}

func TestRotasqlWorksAsTheMemberDoes(t *testing.T) {
	t.Parallel()
	for _, d := range []dialect{postgres, mariaDB} {
		t.Run(d.driver, func(t *testing.T) {
			server := d.start(t)
			for _, readOnly := range []bool{false, true} { // nothing fails here, so that changes only how rows are read
				member, through, g := openBoth(t, d, server.URL, rotasql.Config{ReadOnly: readOnly})
				assert.Equal(t, d.exercise(t, member), d.exercise(t, through))
				require.Eventually(t, func() bool { return member.Stats().InUse+g.Stats()[0].InFlight+g.Stats()[1].InFlight == 0 }, 10*time.Second, time.Millisecond)
				assert.Zero(t, g.Stats()[0].Failures+g.Stats()[1].Failures)
			}
		})
	}
}

// BenchmarkRotasql reports the time of a query through rotasql over its time on the member. The
// two take short turns, so that a change in the machine's speed reaches both alike.
func BenchmarkRotasql(b *testing.B) {
	server := postgres.start(b)
	for _, readOnly := range []bool{false, true} {
		for _, rows := range []int{1, 1000} {
			b.Run(fmt.Sprintf("ReadOnly=%v/rows=%d", readOnly, rows), func(b *testing.B) {
				member, through, _ := openBoth(b, postgres, server.URL, rotasql.Config{ReadOnly: readOnly})
				_, err := member.Exec("CREATE TABLE IF NOT EXISTS users AS SELECT id, 'user ' || id AS name, now() AS seen FROM generate_series(1, 1000) id")
				require.NoError(b, err)
				var took [2]time.Duration
				for b.Loop() {
					for i, db := range []*sql.DB{member, through} {
						began := time.Now()
						for range 10 {
							readUsers(b, db, rows)
						}
						took[i] += time.Since(began)
					}
				}
				b.ReportMetric(float64(took[0])/float64(10*b.N), "ns/op")
				b.ReportMetric(float64(took[1])/float64(took[0]), "rotasql/member")
			})
		}
	}
}

func readUsers(b *testing.B, db *sql.DB, count int) {
	rows, err := db.QueryContext(b.Context(), "SELECT id, name, seen FROM users LIMIT $1", count)
	if err != nil {
		b.Fatal(err)
	}
	defer rows.Close()
	var id int
	var name string
	var seen time.Time
	for rows.Next() && rows.Scan(&id, &name, &seen) == nil {
		count--
	}
	if count != 0 {
		b.Fatal(count, " rows are missing: ", rows.Err())
	}
}
