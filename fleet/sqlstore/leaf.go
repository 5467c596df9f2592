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
		err = dialect.write(ctx, db, func(tx *sql.Tx) error {
			var step int64
			err := tx.QueryRowContext(ctx, dialect.bind(`SELECT max_id, step FROM leaf_alloc WHERE biz_tag = ? FOR UPDATE`), tag).Scan(&start, &step)
			if errors.Is(err, sql.ErrNoRows) {
				err = fmt.Errorf("leaf_alloc has no row for it: %w", err)
			}
			if err != nil {
				return err
			}
			if end = start + max(size, step); end <= start {
				return fmt.Errorf("leaf_alloc has no range to give: max_id is %d and step is %d", start, step)
			}
			changed, err := changesOne(ctx, tx, dialect.bind(`UPDATE leaf_alloc SET max_id = ? WHERE biz_tag = ? AND max_id = ?`), end, tag, start)
			if err == nil && !changed {
				err = errors.New("its row changed although it was locked; does leaf_alloc have transactions?")
			}
			return err
		})
		return start, end, err
	}
}
