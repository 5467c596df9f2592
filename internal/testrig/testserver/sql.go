package testserver

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Postgres starts PostgreSQL. Its URL is for the driver "pgx", which the test must import.
func Postgres(t testing.TB) *Server {
	s := newPostgres(t)
	s.prepare(postgresProgram(t, "initdb"), "--pgdata=data", "--username=rota", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8")
	s.Start()
	return s
}

// PostgresReplica starts a streaming replica that has all of the primary's data so far.
// Each setting has the form "name=value".
func PostgresReplica(t testing.TB, primary *Server, settings ...string) *Server {
	s := newPostgres(t)
	s.prepare(postgresProgram(t, "pg_basebackup"), "--dbname="+primary.URL, "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	// A killed process loses nothing without fsync, and its restart is seconds faster.
	for _, setting := range append([]string{"fsync=off"}, settings...) {
		s.command = append(s.command, "-c", setting)
	}
	s.Start()
	s.AwaitSQL("SELECT count(*) = 1 FROM pg_stat_wal_receiver WHERE status = 'streaming'")
	return s
}

// Promote makes a replica a primary, and returns once it takes writes.
func (s *Server) Promote() {
	if s.driver == "mysql" {
		s.Exec("STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF")
	} else {
		s.Exec("SELECT pg_promote()")
	}
}

// Follow makes a MariaDB server, or a PostgreSQL replica, replicate from another.
func (s *Server) Follow(primary *Server) {
	if s.driver == "mysql" {
		s.Exec("STOP REPLICA", fmt.Sprintf("CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT=%d, MASTER_USER='root', MASTER_USE_GTID=current_pos", primary.Port), "START REPLICA")
	} else {
		s.Exec("ALTER SYSTEM SET primary_conninfo = '"+primary.URL+"'", "ALTER SYSTEM SET wal_retrieve_retry_interval = '50ms'", "SELECT pg_reload_conf()")
	}
}

func newPostgres(t testing.TB) *Server {
	postgres := postgresProgram(t, "postgres")
	s := newServer(t)
	s.dropRoot()
	s.driver, s.URL = "pgx", "postgres://rota@"+s.Addr+"/postgres?sslmode=disable"
	s.command = []string{postgres, "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
	s.quit = syscall.SIGQUIT // as abrupt as SIGKILL, but takes its children along
	s.forks = true
	s.ready = s.pingSQL
	return s
}

// postgresProgram looks beside initdb, so that all programs are of one version.
func postgresProgram(t testing.TB, name string) string {
	initdb, err := filepath.EvalSymlinks(find(t, "postgresql", "initdb", "/usr/lib/postgresql/*/bin/initdb"))
	require.NoError(t, err)
	return filepath.Join(filepath.Dir(initdb), name)
}

// MariaDB starts MariaDB. Its URL is for the driver "mysql", which the test must import.
func MariaDB(t testing.TB) *Server {
	s := newMariaDB(t, nil)
	s.Start()
	return s
}

// MariaDBWithReplicas starts a primary and n replicas that follow it.
func MariaDBWithReplicas(t testing.TB, n int) (primary *Server, replicas []*Server) {
	primary = newMariaDB(t, nil, "--server-id=1", "--log-bin=binlog")
	for i := range n {
		replicas = append(replicas, newMariaDB(t, primary, fmt.Sprint("--server-id=", 2+i), "--relay-log=relay", "--log-bin=binlog", "--log-slave-updates"))
	}
	primary.Start()
	for _, replica := range replicas {
		replica.Start()
		replica.Follow(primary)
	}
	return primary, replicas
}

// newMariaDB copies the data of a server that has not started, which is quicker than to make it. like may be nil.
func newMariaDB(t testing.TB, like *Server, serverOptions ...string) *Server {
	install, daemon := find(t, "mariadb-server", "mariadb-install-db"), find(t, "mariadb-server", "mariadbd", "/usr/sbin/mariadbd")
	s := newServer(t)
	s.dropRoot()
	options := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir, "--innodb-log-file-size=8M"}
	if like == nil {
		s.prepare(slices.Concat([]string{install}, options, []string{"--auth-root-authentication-method=normal"})...)
	} else {
		s.prepare("cp", "-R", filepath.Join(like.dir, "data"), "data")
	}
	s.driver, s.URL = "mysql", "root@tcp("+s.Addr+")/test"
	s.command = slices.Concat([]string{daemon}, options, []string{"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(s.Port), "--socket=socket"}, serverOptions)
	s.ready = s.pingSQL
	return s
}

// OpenDB returns a new pool for a SQL server. It is closed when the server's test ends.
func (s *Server) OpenDB() *sql.DB {
	db, err := sql.Open(s.driver, s.URL)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = db.Close() }) // the server may be gone
	return db
}

// Exec runs statements on a SQL server, and fails the test if one fails.
func (s *Server) Exec(statements ...string) {
	s.t.Helper()
	db := s.OpenDB()
	defer db.Close()
	for _, statement := range statements {
		_, err := db.ExecContext(s.t.Context(), statement)
		require.NoError(s.t, err, statement)
	}
}

// AwaitSQL repeats a query on a SQL server until it returns true.
func (s *Server) AwaitSQL(query string) {
	s.t.Helper()
	db := s.OpenDB()
	defer db.Close()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		var yes bool
		assert.NoError(c, db.QueryRowContext(s.t.Context(), query).Scan(&yes))
		assert.True(c, yes)
	}, time.Minute, 10*time.Millisecond, query)
}

func (s *Server) pingSQL(ctx context.Context) error {
	db, err := sql.Open(s.driver, s.URL)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.PingContext(ctx)
}
