package main

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotasql"
)

// The steps share one set of servers, since those take seconds to start.
func TestPausedReplayAndAFailover(t *testing.T) {
	onEachEngine(t, 2, func(t *testing.T, r *rig) {
		primary, current, late := r.servers[0], r.servers[1], r.servers[2]

		t.Log("a user sees each of their writes, beside a replica that has stopped")
		r.stopReplay(late)
		var wrote time.Time
		for want := 1; want <= 100; want++ {
			wrote = r.write()
			if want%25 == 0 {
				time.Sleep(250 * time.Millisecond) // a check may now find the replica fresh
			}
			orders, _, err := r.read(t.Context(), wrote)
			require.NoError(t, err)
			require.Equal(t, want, orders)
		}
		r.awaitReadsOn(wrote, current)
		r.awaitReadsOn(time.Time{}, current, late)
		assert.Greater(t, r.Group().Stats()[2].Lag, r.Group().Stats()[1].Lag)

		t.Log("the replica that has the writes outlives the primary")
		primary.Kill()
		r.awaitRole(0, "unknown")
		r.awaitReadsOn(wrote, current)

		t.Log("a write waits through the promotion")
		done := make(chan error, 1)
		go func() {
			_, err := r.DB().ExecContext(t.Context(), "INSERT INTO orders VALUES (2)")
			done <- err
		}()
		current.Promote()
		require.NoError(t, <-done)
		assert.Equal(t, 101, ordersOn(t, current))

		t.Log("the other replica serves again once it follows the new primary")
		late.Exec(r.resume)
		wrote = time.Now()
		r.awaitReadsOn(wrote, current)
		late.Follow(current)
		r.awaitReadsOn(wrote, late)

		t.Log("the old primary comes back writable, and gets nothing")
		primary.Start()
		r.awaitRole(0, "second-primary")
		before := ordersOn(t, primary)
		r.awaitReadsOn(r.write(), late)
		assert.Equal(t, []int{before, 102}, []int{ordersOn(t, primary), ordersOn(t, current)})
	})
}

func TestPrivilegesAndASwitchover(t *testing.T) {
	onEachEngine(t, 2, func(t *testing.T, r *rig) {
		old, next, ahead := r.servers[0], r.servers[1], r.servers[2]
		withLeastPrivileges(t, *r)
		r.awaitReadsOn(r.write(), next, ahead)

		t.Log("a transaction outlives a new pool for its server, as after a change of password")
		tx, err := r.DB().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		members := r.Group().Members()
		members[0].Value = old.OpenDB()
		require.NoError(t, r.Group().Update(members))
		require.NoError(t, r.DB().PingContext(t.Context())) // which waits until the new pool is the primary
		require.NoError(t, tx.Commit())

		t.Log("a promoted copy gets no work while the primary carries on")
		next.Promote()
		r.awaitRole(1, "second-primary")
		_, err = open(t, r.dialect, old.OpenDB(), next.OpenDB()).DB().ExecContext(t.Context(), "INSERT INTO orders VALUES (1)")
		require.ErrorContains(t, err, `"db0" and "db1" are both writable`)
		for range 20 {
			r.write()
		}
		r.awaitReadsOn(time.Now(), ahead)
		assert.Equal(t, []int{21, 1}, []int{ordersOn(t, old), ordersOn(t, next)})

		t.Log("writes follow once the primary is read-only, and its open transaction does not commit")
		tx, err = r.DB().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.ExecContext(t.Context(), "INSERT INTO orders VALUES (1)")
		require.NoError(t, err)
		if old.Exec(r.readOnly); r.dialect == rotasql.Postgres {
			old.Exec("SELECT pg_reload_conf()")
		}
		r.awaitRole(1, "primary")
		require.ErrorContains(t, tx.Commit(), "has been replaced")

		t.Log("a replica that is further on in the old history does not pass for fresh")
		wrote := r.write()
		time.Sleep(500 * time.Millisecond)
		r.awaitReadsOn(wrote, next)
		assert.Equal(t, []int{21, 2}, []int{ordersOn(t, old), ordersOn(t, next)})
	})
}

// withLeastPrivileges reads with an account that has only what the cluster needs.
func withLeastPrivileges(t *testing.T, r rig) {
	primary, replicas := r.servers[0], r.servers[1:]
	driver, user, account := "pgx", strings.NewReplacer("rota@", "app@"), "app"
	if r.dialect == rotasql.MySQL {
		driver, user, account = "mysql", strings.NewReplacer("root@", "app@"), "app@localhost"
	}
	primary.Exec("CREATE USER "+account, "GRANT SELECT ON orders TO "+account)
	r.awaitReadsOn(time.Now(), replicas...)
	var pools []*sql.DB
	for _, s := range r.servers {
		pool, err := sql.Open(driver, user.Replace(s.URL))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, pool.Close()) })
		pools = append(pools, pool)
	}
	if r.dialect == rotasql.MySQL {
		require.ErrorContains(t, open(t, r.dialect, pools...).DB().PingContext(t.Context()), "GRANT SLAVE MONITOR")
		primary.Exec("GRANT SLAVE MONITOR ON *.* TO " + account)
		r.awaitReadsOn(time.Now(), replicas...)
		for _, pool := range pools {
			pool.SetConnMaxLifetime(time.Millisecond) // a global grant applies to new connections
		}
	}
	r.Cluster = open(t, r.dialect, pools...)
	r.awaitReadsOn(time.Now(), replicas...)
}

func TestOnPostgres(t *testing.T) {
	t.Parallel()
	r := newRig(t, engines()[0], 1)
	primary, replica := r.servers[0], r.servers[1]

	t.Run("the program runs", func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), []string{replica.URL, primary.URL}, &out))
		assert.Equal(t, 2, strings.Count(out.String(), "visits: 1,"))
	})
	t.Run("an open transaction makes no replica late", func(t *testing.T) {
		r.awaitReadsOn(time.Now(), replica)
		r.stopReplay(replica)
		defer replica.Exec(r.resume)
		tx, err := r.DB().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.ExecContext(t.Context(), "INSERT INTO orders SELECT generate_series(1, 1000)")
		require.NoError(t, err)
		r.awaitReadsOn(time.Now(), replica)
		require.NoError(t, tx.Rollback())
	})
	t.Run("Raw reaches pgx on the primary", func(t *testing.T) {
		conn, err := r.DB().Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, rotasql.Raw(conn, func(driverConn any) error {
			_, err := driverConn.(*stdlib.Conn).Conn().CopyFrom(t.Context(), pgx.Identifier{"orders"}, []string{"id"}, pgx.CopyFromRows([][]any{{1}, {2}}))
			return err
		}))
		assert.Equal(t, 2, ordersOn(t, primary))
	})
	t.Run("a read that meets a recovery conflict runs on the primary", func(t *testing.T) {
		replica.Exec("ALTER SYSTEM SET max_standby_streaming_delay = 0", "SELECT pg_reload_conf()")
		r.awaitReadsOn(time.Now(), replica)
		var port int
		done := make(chan error, 1)
		go func() {
			done <- r.DB().QueryRowContext(rotasql.FreshAsOf(t.Context(), time.Time{}),
				"SELECT inet_server_port() FROM orders, pg_sleep(20 * pg_is_in_recovery()::int)").Scan(&port)
		}()
		replica.AwaitSQL("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
		primary.Exec("ALTER TABLE orders ADD name text") // its replay needs the lock that the read holds
		require.NoError(t, <-done)
		assert.Equal(t, primary.Port, port)
	})
	t.Run("a read on a frozen replica runs on the primary", func(t *testing.T) {
		r.awaitReadsOn(time.Now(), replica)
		defer replica.Freeze()()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		_, port, err := r.read(ctx, time.Time{})
		require.NoError(t, err)
		assert.Equal(t, primary.Port, port)
	})
}
