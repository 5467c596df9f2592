package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rota/rota/fleet/sqlstore"
	"github.com/rota/rota/snowflake"
)

func ExampleStore() {
	// Import a driver too, such as github.com/jackc/pgx/v5/stdlib.
	db, err := sql.Open("pgx", "postgres://localhost/gateways")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer db.Close()
	store, err := sqlstore.New(context.Background(), db, sqlstore.Postgres)
	if err != nil {
		fmt.Println(err)
		return
	}
	ids, err := snowflake.Open(context.Background(), store, snowflake.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer ids.Close()
	fmt.Println(ids.Next())
}
