package sqltest

import (
	"database/sql"
	"database/sql/driver"
	"syscall"
	"testing"
	"time"

	_ "github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotasql"
)

var libPQ = dialect{driver: "postgres"}

func fill(t *testing.T, pool *sql.DB) {
	pool.SetMaxIdleConns(16)
	for range 16 {
		conn, err := pool.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
	}
}

func TestWritesAndDiscardsWorkAsOnTheMember(t *testing.T) {
	t.Parallel()
	pg, maria := postgres.start(t), mariaDB.start(t)
	pg.Exec("CREATE UNLOGGED TABLE payments (id int)",
		"CREATE PROCEDURE pay() LANGUAGE plpgsql AS 'BEGIN INSERT INTO payments VALUES (1); COMMIT; PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END'")
	maria.Exec("CREATE TABLE payments (id int)", "CREATE PROCEDURE pay() BEGIN INSERT INTO payments VALUES (1); COMMIT; KILL CONNECTION_ID(); END")
	const pgLock, pgFree = "SELECT pg_advisory_lock(1)", "SELECT count(*) = 0 FROM pg_locks WHERE locktype = 'advisory'"

	for _, c := range []struct {
		dialect
		admin           *sql.DB
		url, lock, free string
	}{
		{libPQ, pg.OpenDB(), pg.URL, pgLock, pgFree},
		{postgres, pg.OpenDB(), pg.URL, pgLock, pgFree},
		{mariaDB, maria.OpenDB(), maria.URL, "DO GET_LOCK('a', 5)", "SELECT IS_FREE_LOCK('a')"},
	} {
		// The procedure commits, and then ends its own connection.
		for name, pay := range map[string]func(*sql.DB, *sql.Conn) error{
			"Exec":  func(db *sql.DB, _ *sql.Conn) error { return errOf(db.Exec("CALL pay()")) },
			"Query": func(db *sql.DB, _ *sql.Conn) error { return db.QueryRow("CALL pay()").Scan() },
			"Stmt":  func(db *sql.DB, _ *sql.Conn) error { return execOnce(db.Prepare("CALL pay()")) },
			"Conn":  func(_ *sql.DB, conn *sql.Conn) error { return errOf(conn.ExecContext(t.Context(), "CALL pay()")) },
			"Conn's Stmt": func(_ *sql.DB, conn *sql.Conn) error {
				return execOnce(conn.PrepareContext(t.Context(), "CALL pay()"))
			},
		} {
			t.Run(c.driver+"/"+name, func(t *testing.T) {
				member, through, _ := openBoth(t, c.dialect, c.url, rotasql.Config{})
				var runs [2]int
				for i, db := range []*sql.DB{member, through} {
					fill(t, member)
					require.NoError(t, errOf(c.admin.Exec("DELETE FROM payments")))
					conn, err := db.Conn(t.Context())
					require.NoError(t, err)
					assert.Error(t, pay(db, conn))
					_ = conn.Close()
					require.NoError(t, c.admin.QueryRow("SELECT count(*) FROM payments").Scan(&runs[i]))
				}
				member.SetMaxIdleConns(0) // or its Close reports the ended connection
				assert.Positive(t, runs[0])
				assert.Equal(t, runs[0], runs[1])
			})
		}

		t.Run(c.driver+"/a discard frees its lock", func(t *testing.T) {
			member, through, _ := openBoth(t, c.dialect, c.url, rotasql.Config{})
			for _, db := range []*sql.DB{member, through} {
				conn, err := db.Conn(t.Context())
				require.NoError(t, err)
				require.NoError(t, errOf(conn.ExecContext(t.Context(), c.lock)))
				require.ErrorIs(t, conn.Raw(func(any) error { return driver.ErrBadConn }), driver.ErrBadConn)
				require.Eventually(t, func() (free bool) {
					return c.admin.QueryRow(c.free).Scan(&free) == nil && free
				}, 10*time.Second, 5*time.Millisecond)
			}
		})
	}

	t.Run("a write gets past closed connections", func(t *testing.T) {
		member, through, _ := openBoth(t, libPQ, pg.URL+"&application_name=closed", rotasql.Config{})
		for _, db := range []*sql.DB{member, through} {
			fill(t, member)
			endSessions(t, pg.OpenDB(), "closed")
			assert.NoError(t, errOf(db.Exec("INSERT INTO payments VALUES (2)")))
		}
	})
}

// endSessions waits for their processes to exit. One that has only left pg_stat_activity still has
// its socket, and would answer a statement with a reset.
func endSessions(t *testing.T, admin *sql.DB, application string) {
	ended, err := admin.Query("SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1", application)
	require.NoError(t, err)
	defer ended.Close()
	for ended.Next() {
		var pid int
		require.NoError(t, ended.Scan(&pid, new(bool)))
		require.Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil }, time.Minute, time.Millisecond)
	}
	require.NoError(t, ended.Err())
}

func errOf(_ sql.Result, err error) error { return err }

func execOnce(statement *sql.Stmt, err error) error {
	if err != nil {
		return err
	}
	defer statement.Close()
	return errOf(statement.Exec())
}
