package rotasql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/rotasql/internal/replication"
	"github.com/rota/rota/upstream"
)

// A Dialect is a kind of server.
type Dialect string

// The dialects.
const (
	// Postgres is PostgreSQL 13 or later, with streaming replication. The pools' user needs no privilege.
	// With pg_read_all_stats, replicas serve fresh reads sooner after a failover.
	Postgres Dialect = "postgres"

	// MySQL is MySQL 8.0.22 or later with gtid_mode = ON, or MariaDB 10.5 or later. The pools' user
	// needs REPLICATION CLIENT, or SLAVE MONITOR on MariaDB. A primary is a server that has
	// read_only off and no replication source, so a promotion must run RESET REPLICA ALL.
	MySQL Dialect = "mysql"
)

// ClusterConfig sets up [OpenCluster]. Only Dialect is needed.
type ClusterConfig struct {
	Dialect Dialect

	// Group says how replicas share the reads, and sets limits and health. Its RetryFor is how long work
	// waits for a primary, and 0 means 30 s here.
	Group upstream.Config[*sql.DB]

	// Interval is how often each server is asked for its role and position. A replica can serve a
	// time once its lag and up to two intervals have passed. 0 means 100 ms.
	Interval time.Duration
}

// A Cluster is a primary and its replicas as one database. It is safe for concurrent use.
type Cluster struct {
	db     *sql.DB
	group  *upstream.Group[*sql.DB]
	watch  *replication.Watch
	closed sync.Once
}

// OpenCluster finds out by itself which server is the primary, and follows a failover. Like
// [sql.Open] it does not wait for the servers, so call Ping on its database to test them.
//
// Work runs on the primary unless [FreshAsOf] marks it. While there is no primary it waits, and then
// fails with [rota.ErrNoNodes] and each server's reason. A write that may have arrived is never sent
// to another server. A transaction or a *sql.Conn on a primary that has been replaced fails,
// and a prepared statement that is still running there is cancelled.
//
// If a second server becomes writable, it gets no work. After 10 s beside the primary it cannot take
// over either, until it has been a replica again, has a new [upstream.Member.Instance] or has been out
// of the list for a minute. If two are writable from the start, writes are refused. A server that
// is given another pool, as for a new password, keeps its role.
//
// Each pool must reach one server. If a pool has a limit, the checks keep one of its connections.
// The rest is as for [OpenDB].
func OpenCluster(servers []upstream.Member[*sql.DB], cfg ClusterConfig) (*Cluster, error) {
	dialect, known := map[Dialect]replication.Dialect{Postgres: replication.Postgres, MySQL: replication.MySQL}[cfg.Dialect]
	switch {
	case !known:
		return nil, fmt.Errorf("rotasql: the Dialect is %q, and must be rotasql.Postgres or rotasql.MySQL", cfg.Dialect)
	case cfg.Interval < 0:
		return nil, fmt.Errorf("rotasql: the Interval is negative, %v", cfg.Interval)
	}
	for _, m := range servers {
		if m.Value == nil {
			return nil, fmt.Errorf("rotasql: server %q has no *sql.DB", redact.URL(m.ID))
		}
	}
	group, err := upstream.New(servers, cfg.Group)
	if err != nil {
		return nil, err
	}
	cfg.Interval = cmp.Or(cfg.Interval, 100*time.Millisecond)
	watch := replication.Start(group, replication.Config{Dialect: dialect, Interval: cfg.Interval, Outcome: OutcomeOf})
	return &Cluster{db: open(group, Config{}, newRoles(group, watch, cfg.Interval)), group: group, watch: watch}, nil
}

// DB returns the database. It is the same at each call.
func (c *Cluster) DB() *sql.DB { return c.db }

// Group returns the servers, to update or drain them and for the status page and metrics.
// Its [upstream.Stats] have each server's Role and Lag. Do not give it to [OpenDB], which
// would send writes to the replicas.
func (c *Cluster) Group() *upstream.Group[*sql.DB] { return c.group }

// Close closes the database and the group, and leaves the servers' pools open.
func (c *Cluster) Close() (err error) {
	c.closed.Do(func() {
		c.watch.Stop()
		err = errors.Join(c.group.Close(), c.db.Close())
	})
	return err
}

type markKey struct{}

// FreshAsOf marks work as reading only, and lets it run on a replica that has every write committed
// before t. If there is none it runs on the primary. The zero time allows any replica. Marked work
// can be repeated, as under [Config.ReadOnly]. Only a [Cluster] looks at the mark.
//
// To read your own write, take t after its commit. If t comes from another host, as in a cookie, add the
// most by which the two clocks may differ.
//
// A transaction is marked by the context of BeginTx, and is then read-only. A *sql.Conn may use a
// replica only if the context of DB.Conn is marked too. Work that its replica may not run is an error.
func FreshAsOf(ctx context.Context, t time.Time) context.Context {
	return context.WithValue(ctx, markKey{}, t)
}

func markOf(ctx context.Context) (asOf time.Time, marked bool) {
	asOf, marked = ctx.Value(markKey{}).(time.Time)
	return asOf, marked
}
