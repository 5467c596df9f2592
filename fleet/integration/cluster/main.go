// One database over a PostgreSQL primary and its replicas. A user reads their own writes, from a
// replica as soon as one has them.
//
//	go run . SERVER_URL...
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: cluster SERVER_URL...")
	}
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, urls []string, out io.Writer) error {
	var servers []upstream.Member[*sql.DB]
	for i, url := range urls {
		pool, err := sql.Open("pgx", url)
		if err != nil {
			return err
		}
		defer pool.Close()
		pool.SetMaxIdleConns(16)
		servers = append(servers, upstream.Member[*sql.DB]{ID: fmt.Sprint("db", i), Value: pool})
	}
	cluster, err := rotasql.OpenCluster(servers, rotasql.ClusterConfig{Dialect: rotasql.Postgres})
	if err != nil {
		return err
	}
	defer cluster.Close()
	db := cluster.DB()

	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS visits (id int); INSERT INTO visits VALUES (1)"); err != nil {
		return err
	}
	wrote := time.Now() // a web application keeps this in the user's session

	for range 2 {
		var visits int
		var replica bool
		err := db.QueryRowContext(rotasql.FreshAsOf(ctx, wrote), "SELECT count(*), pg_is_in_recovery() FROM visits").Scan(&visits, &replica)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "visits: %d, from a replica: %t\n", visits, replica)
		time.Sleep(500 * time.Millisecond)
	}
	return nil
}
