// Queries spread over several PostgreSQL servers, with one pgxpool for each.
//
//	go run . SERVER_URL...
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rota/rota"
	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: pgxpools SERVER_URL...")
	}
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, urls []string, out io.Writer) error {
	var members []upstream.Member[*pgxpool.Pool]
	for i, url := range urls {
		pool, err := pgxpool.New(ctx, url)
		if err != nil {
			return err
		}
		defer pool.Close()
		members = append(members, upstream.Member[*pgxpool.Pool]{ID: fmt.Sprint("db", i), Value: pool})
	}
	group, err := upstream.New(members, upstream.Config[*pgxpool.Pool]{
		Check: upstream.Check[*pgxpool.Pool]{Probe: func(ctx context.Context, pool *pgxpool.Pool) error { return pool.Ping(ctx) }},
	})
	if err != nil {
		return err
	}
	defer group.Close()

	for range 4 {
		var port int
		err := group.Do(ctx, rota.NoKey, func(ctx context.Context, pool *pgxpool.Pool) (upstream.Outcome, error) {
			err := pool.QueryRow(ctx, "SELECT inet_server_port()").Scan(&port)
			return rotasql.OutcomeOf(err), err
		})
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "read from port", port)
	}
	return write(ctx, group, "SELECT pg_notify('reads', 'done')")
}

// write runs a statement that must not run twice. Every member must accept writes.
// It uses Hold, because Do would hedge the statement if the group has Config.Hedge.
func write(ctx context.Context, group *upstream.Group[*pgxpool.Pool], statement string, args ...any) error {
	lease, err := group.Hold(ctx, rota.NoKey, func(ctx context.Context, pool *pgxpool.Pool) (upstream.Outcome, error) {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return upstream.Unreachable, err // nothing was sent, so Hold tries another member
		}
		defer conn.Release()
		_, err = conn.Exec(ctx, statement, args...)
		return rotasql.OutcomeOf(err), upstream.Final(err) // it may have run, whatever the error says
	})
	if err == nil {
		lease.Done(upstream.Success)
	}
	return err
}
