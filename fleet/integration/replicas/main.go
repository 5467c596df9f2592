// Reads spread over PostgreSQL replicas, with the primary as a backup.
//
//	go run . PRIMARY_URL REPLICA_URL...
package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: replicas PRIMARY_URL REPLICA_URL...")
	}
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, urls []string, out io.Writer) error {
	// Each sql.DB is a pool already, so a Group is all that is needed.
	members := make([]upstream.Member[*sql.DB], len(urls))
	for i, url := range urls {
		db, err := sql.Open("pgx", url)
		if err != nil {
			return err
		}
		defer db.Close()
		members[i] = upstream.Member[*sql.DB]{ID: fmt.Sprint("db", i), Value: db}
	}
	members[0].Priority = 1

	replicas, err := upstream.New(members, upstream.Config[*sql.DB]{
		Policy: upstream.LeastLoaded,
		Check:  upstream.Check[*sql.DB]{Probe: func(ctx context.Context, db *sql.DB) error { return db.PingContext(ctx) }},
	})
	if err != nil {
		return err
	}
	defer replicas.Close()

	for range 4 {
		var port int
		err := replicas.Do(ctx, rota.NoKey, func(ctx context.Context, db *sql.DB) (upstream.Outcome, error) {
			err := db.QueryRowContext(ctx, "SELECT inet_server_port()").Scan(&port)
			return outcome(err), err
		})
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "read from port", port)
	}
	return nil
}

// outcome separates a server's trouble from a query's. An error that would happen
// on any server is a Success: it blames nobody, and is not retried.
func outcome(err error) upstream.Outcome {
	var connecting *pgconn.ConnectError
	var answer *pgconn.PgError
	var network net.Error
	switch {
	case errors.As(err, &connecting):
		return upstream.Unreachable
	case errors.As(err, &answer):
		return outcomeOfCode(answer.Code)
	case errors.As(err, &network), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, driver.ErrBadConn), pgconn.SafeToRetry(err):
		return upstream.Failure
	default: // no error, no rows, a wrong argument or a wrong Scan
		return upstream.Success
	}
}

// outcomeOfCode reads a SQLSTATE. Most belong to the query, even in the classes that
// begin with 5: 54 is a query past a limit, and 57014 is a statement timeout.
func outcomeOfCode(code string) upstream.Outcome {
	for _, prefix := range []string{
		"53100", "53200", // disk full, out of memory
		"57P",            // shutting down or starting up
		"58",             // I/O error
		"XX001", "XX002", // corrupt data or index
	} {
		if strings.HasPrefix(code, prefix) {
			return upstream.Failure
		}
	}
	return upstream.Success
}
