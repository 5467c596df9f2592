package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rota/rota/snowflake/segment"
)

// Leaf returns a source of ranges from an existing leaf_alloc table, which Leaf
// servers may be using too. Each tag needs its row. A range is at least the row's
// step, and only max_id is changed.
func Leaf(db *sql.DB, dialect Dialect) segment.Source {
	return func(ctx context.Context, tag string, size int64) (start, end int64, err error) {
		if err := dialect.validate(); err != nil {
			return 0, 0, err
		}
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return 0, 0, err
		}
		defer func() { _ = tx.Rollback() }() // it does nothing after Commit

		var step int64
		err = tx.QueryRowContext(ctx, dialect.bind(`SELECT max_id, step FROM leaf_alloc WHERE biz_tag = ? FOR UPDATE`), tag).Scan(&start, &step)
		if errors.Is(err, sql.ErrNoRows) {
			err = fmt.Errorf("leaf_alloc has no row for it: %w", err)
		}
		if err != nil {
			return 0, 0, err
		}
		if end = start + max(size, step); end <= start {
			return 0, 0, fmt.Errorf("leaf_alloc has no range to give: max_id is %d and step is %d", start, step)
		}
		if _, err := tx.ExecContext(ctx, dialect.bind(`UPDATE leaf_alloc SET max_id = ? WHERE biz_tag = ?`), end, tag); err != nil {
			return 0, 0, err
		}
		return start, end, tx.Commit()
	}
}
