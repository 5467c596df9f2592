//go:build unix

package testserver

import (
	"context"
	"database/sql"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Postgres starts PostgreSQL. Its URL is for the driver "pgx", which the test must import.
func Postgres(t testing.TB) *Server {
	initdb, err := filepath.EvalSymlinks(find(t, "postgresql", "initdb", "/usr/lib/postgresql/*/bin/initdb"))
	require.NoError(t, err)
	s := newServer(t)
	s.dropRoot()
	s.prepare(initdb, "--pgdata=data", "--username=rota", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8")
	s.URL = "postgres://rota@" + s.Addr + "/postgres?sslmode=disable"
	s.command = []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
	s.quit = syscall.SIGQUIT // as abrupt as SIGKILL, but takes its children along
	s.ready = pingSQL("pgx", s.URL)
	s.Start()
	return s
}

func pingSQL(driver, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		db, err := sql.Open(driver, url)
		if err != nil {
			return err
		}
		defer db.Close()
		return db.PingContext(ctx)
	}
}

// MariaDB starts MariaDB. Its URL is for the driver "mysql", which the test must import.
func MariaDB(t testing.TB) *Server {
	install, daemon := find(t, "mariadb-server", "mariadb-install-db"), find(t, "mariadb-server", "mariadbd", "/usr/sbin/mariadbd")
	s := newServer(t)
	s.dropRoot()
	options := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir, "--innodb-log-file-size=8M"}
	s.prepare(slices.Concat([]string{install}, options, []string{"--auth-root-authentication-method=normal"})...)
	s.URL = "root@tcp(" + s.Addr + ")/test"
	s.command = slices.Concat([]string{daemon}, options, []string{"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(s.Port), "--socket=socket"})
	s.ready = pingSQL("mysql", s.URL)
	s.Start()
	return s
}
