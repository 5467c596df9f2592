package main

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

type server = *testserver.Server

// An engine is a kind of server, with the statements that differ.
type engine struct {
	dialect                       rotasql.Dialect
	start                         func(t testing.TB, replicas int) []server // the primary first
	port, pause, resume, readOnly string
}

func engines() []engine {
	return []engine{{
		dialect: rotasql.Postgres,
		start: func(t testing.TB, replicas int) []server {
			all := []server{testserver.Postgres(t)}
			all[0].Exec("ALTER SYSTEM SET synchronous_commit = off", "SELECT pg_reload_conf()")
			for range replicas {
				all = append(all, testserver.PostgresReplica(t, all[0]))
			}
			return all
		},
		port: "inet_server_port()", pause: "SELECT pg_wal_replay_pause()", resume: "SELECT pg_wal_replay_resume()",
		readOnly: "ALTER SYSTEM SET default_transaction_read_only = on",
	}, {
		dialect: rotasql.MySQL,
		start: func(t testing.TB, replicas int) []server {
			primary, rest := testserver.MariaDBWithReplicas(t, replicas)
			return append([]server{primary}, rest...)
		},
		port: "@@port", pause: "STOP REPLICA SQL_THREAD", resume: "START REPLICA", readOnly: "SET GLOBAL read_only = ON",
	}}
}

// A rig is a cluster over real servers, with a table of orders.
type rig struct {
	engine
	*rotasql.Cluster
	t       testing.TB
	servers []server
}

func onEachEngine(t *testing.T, replicas int, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, e := range engines() {
		t.Run(string(e.dialect), func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, e, replicas))
		})
	}
}

func newRig(t testing.TB, e engine, replicas int) *rig {
	r := &rig{engine: e, t: t, servers: e.start(t, replicas)}
	r.servers[0].Exec("CREATE TABLE orders (id int)")
	var pools []*sql.DB
	for _, s := range r.servers {
		pools = append(pools, s.OpenDB())
		pools[len(pools)-1].SetMaxIdleConns(32)
	}
	r.Cluster = open(t, e.dialect, pools...)
	r.awaitReadsOn(time.Now(), r.servers[1:]...)
	return r
}

func open(t testing.TB, dialect rotasql.Dialect, pools ...*sql.DB) *rotasql.Cluster {
	var members []upstream.Member[*sql.DB]
	for i, pool := range pools {
		members = append(members, upstream.Member[*sql.DB]{ID: fmt.Sprint("db", i), Value: pool})
	}
	c, err := rotasql.OpenCluster(members, rotasql.ClusterConfig{Dialect: dialect})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// write returns a time after its commit.
func (r *rig) write() time.Time {
	_, err := r.DB().ExecContext(r.t.Context(), "INSERT INTO orders VALUES (1)")
	require.NoError(r.t, err)
	return time.Now()
}

func (r *rig) read(ctx context.Context, asOf time.Time) (orders, port int, err error) {
	err = r.DB().QueryRowContext(rotasql.FreshAsOf(ctx, asOf), "SELECT count(*), "+r.port+" FROM orders").Scan(&orders, &port)
	return orders, port, err
}

// awaitReadsOn waits until just these servers share the reads.
func (r *rig) awaitReadsOn(asOf time.Time, servers ...server) {
	r.t.Helper()
	want := map[int]bool{}
	for _, s := range servers {
		want[s.Port] = true
	}
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		got := map[int]bool{}
		for range 10 {
			_, port, err := r.read(r.t.Context(), asOf)
			require.NoError(c, err)
			got[port] = true
		}
		assert.Equal(c, want, got)
	}, time.Minute, 20*time.Millisecond)
}

func (r *rig) awaitRole(i int, role string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) { assert.Equal(c, role, r.Group().Stats()[i].Role) }, time.Minute, 10*time.Millisecond)
}

func (r *rig) stopReplay(s server) {
	if s.Exec(r.pause); r.dialect == rotasql.Postgres {
		s.AwaitSQL("SELECT pg_get_wal_replay_pause_state() = 'paused'")
	}
}

func ordersOn(t testing.TB, s server) (orders int) {
	require.NoError(t, s.OpenDB().QueryRowContext(t.Context(), "SELECT count(*) FROM orders").Scan(&orders))
	return orders
}
