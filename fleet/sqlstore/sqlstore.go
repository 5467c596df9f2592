// Package sqlstore keeps IDs unique through PostgreSQL, MySQL or MariaDB. It is
// tested with the drivers pgx and go-sql-driver/mysql.
package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// A Dialect is a kind of database.
type Dialect string

// The dialects. MySQL also serves for MariaDB.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
)

func (d Dialect) validate() error {
	if d != Postgres && d != MySQL {
		return fmt.Errorf("sqlstore: unknown dialect %q, must be %q or %q", d, Postgres, MySQL)
	}
	return nil
}

// bind rewrites the question marks of a statement as the dialect's placeholders.
func (d Dialect) bind(statement string) string {
	for n := 1; d == Postgres && strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", "$"+strconv.Itoa(n), 1)
	}
	return statement
}

// A Store is a [github.com/rota/rota/snowflake.Store] in the table rota_records.
type Store struct {
	db      *sql.DB
	dialect Dialect
}

// New returns a store on a primary server. It creates the table if that is missing.
// The database stays the caller's to close.
func New(ctx context.Context, db *sql.DB, dialect Dialect) (*Store, error) {
	if err := dialect.validate(); err != nil {
		return nil, err
	}
	s := &Store{db, dialect}
	exists := func() bool {
		_, err := s.Load(ctx, "")
		return err == nil
	}
	if exists() { // so there is no need for the right to create
		return s, nil
	}
	// The names are binary in MySQL, which would otherwise ignore case and trailing spaces.
	create := `CREATE TABLE IF NOT EXISTS rota_records (space text, name text, value bytea NOT NULL, PRIMARY KEY (space, name))`
	if dialect == MySQL {
		create = `CREATE TABLE IF NOT EXISTS rota_records (space varbinary(255), name varbinary(255), value blob NOT NULL, PRIMARY KEY (space, name)) ENGINE=InnoDB`
	}
	if _, err := db.ExecContext(ctx, create); err != nil && !exists() { // another process may have won a race
		return nil, fmt.Errorf("sqlstore: creating the table rota_records: %w", err)
	}
	return s, nil
}

// Load returns every record of a space.
func (s *Store) Load(ctx context.Context, space string) (map[string][]byte, error) {
	rows, err := s.db.QueryContext(ctx, s.dialect.bind(`SELECT name, value FROM rota_records WHERE space = ?`), space)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	records := map[string][]byte{}
	for rows.Next() {
		var key string
		var value []byte
		if err := rows.Scan(&key, &value); err != nil {
			return nil, err
		}
		records[key] = value
	}
	return records, rows.Err()
}

// CompareAndSwap sets a record to next if it equals old, or if old is nil and it is absent.
func (s *Store) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	var result sql.Result
	var err error
	switch {
	case old == nil && s.dialect == MySQL:
		result, err = s.db.ExecContext(ctx, `INSERT IGNORE INTO rota_records (space, name, value) VALUES (?, ?, ?)`, space, key, next)
	case old == nil:
		result, err = s.db.ExecContext(ctx, `INSERT INTO rota_records (space, name, value) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, space, key, next)
	case bytes.Equal(old, next): // MySQL does not count a row that it left as it was
		records, err := s.Load(ctx, space)
		return err == nil && bytes.Equal(records[key], old), err
	default:
		result, err = s.db.ExecContext(ctx, s.dialect.bind(`UPDATE rota_records SET value = ? WHERE space = ? AND name = ? AND value = ?`), next, space, key, old)
	}
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count == 1, err
}
