// Package faulttest tests every store, and the generators on them, against real
// servers and real crashes.
package faulttest

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/go-zookeeper/zk"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota/fleet/etcdstore"
	"github.com/rota/rota/fleet/redisstore"
	"github.com/rota/rota/fleet/sqlstore"
	"github.com/rota/rota/fleet/zkstore"
	"github.com/rota/rota/snowflake"
)

// Connect returns a store of the given kind, and a function that closes its client.
func Connect(ctx context.Context, kind, address string) (snowflake.Store, func() error, error) {
	switch kind {
	case "file":
		store, err := snowflake.NewFileStore(address)
		return store, func() error { return nil }, err
	case "postgres":
		return connectSQL(ctx, "pgx", address, sqlstore.Postgres)
	case "mariadb":
		_ = mysql.SetLogger(&mysql.NopLogger{})
		return connectSQL(ctx, "mysql", address, sqlstore.MySQL)
	case "etcd":
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{address}, Logger: zap.NewNop()})
		return etcdstore.New(client), client.Close, err
	case "zookeeper":
		conn, _, err := zk.Connect([]string{address}, 10*time.Second, zk.WithDialer(zkstore.Dial), zk.WithLogger(log.New(io.Discard, "", 0)))
		return zkstore.New(conn, nil), func() error { conn.Close(); return nil }, err
	case "redis":
		client := redis.NewClient(&redis.Options{Addr: address})
		return redisstore.New(client), client.Close, nil
	}
	return nil, nil, fmt.Errorf("unknown store %q", kind)
}

func connectSQL(ctx context.Context, driver, address string, dialect sqlstore.Dialect) (snowflake.Store, func() error, error) {
	db, err := sql.Open(driver, address)
	if err != nil {
		return nil, nil, err
	}
	store, err := sqlstore.New(ctx, db, dialect)
	return store, db.Close, err
}
