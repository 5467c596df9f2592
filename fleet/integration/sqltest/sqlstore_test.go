package sqltest

import (
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/sqlstore"
	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/snowflake/segment"
)

// asLeaf takes a range in the way that a Leaf server does.
func asLeaf(t *testing.T, db *sql.DB) (ids []int64) {
	tx, err := db.Begin()
	require.NoError(t, err)
	_, err = tx.Exec(`UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'shared'`)
	require.NoError(t, err)
	var end, step int64
	require.NoError(t, tx.QueryRow(`SELECT max_id, step FROM leaf_alloc WHERE biz_tag = 'shared'`).Scan(&end, &step))
	require.NoError(t, tx.Commit())
	for id := end - step; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

func TestSQL(t *testing.T) {
	t.Parallel()
	for dialect, c := range map[sqlstore.Dialect]struct {
		driver string
		start  func(testing.TB) *testserver.Server
	}{sqlstore.Postgres: {"pgx", testserver.Postgres}, sqlstore.MySQL: {"mysql", testserver.MariaDB}} {
		t.Run(string(dialect), func(t *testing.T) {
			db, err := sql.Open(c.driver, c.start(t).URL)
			require.NoError(t, err)
			defer db.Close()
			_, err = db.Exec(`CREATE TABLE leaf_alloc (biz_tag varchar(128) PRIMARY KEY, max_id bigint DEFAULT 1, step int, description varchar(256), update_time timestamp)`)
			require.NoError(t, err)
			_, err = db.Exec(`INSERT INTO leaf_alloc (biz_tag, step) VALUES ('alone', 2000), ('shared', 10), ('stuck', 0)`)
			require.NoError(t, err)
			source := sqlstore.Leaf(db, dialect)

			t.Run("ManyMayCreateTheTableAtOnce", func(t *testing.T) {
				var starts sync.WaitGroup
				for range 8 {
					starts.Go(func() {
						_, err := sqlstore.New(t.Context(), db, dialect)
						assert.NoError(t, err)
					})
				}
				starts.Wait()
			})
			t.Run("LeafRangeIsAtLeastTheRowsStep", func(t *testing.T) {
				assert.Equal(t, "1 2001 <nil>", fmt.Sprint(source(t.Context(), "alone", 0)))
				assert.Equal(t, "2001 4001 <nil>", fmt.Sprint(source(t.Context(), "alone", 5)))
				assert.Equal(t, "4001 8001 <nil>", fmt.Sprint(source(t.Context(), "alone", 4000)))
				assert.Contains(t, fmt.Sprint(source(t.Context(), "other", 0)), "no row")
				assert.Contains(t, fmt.Sprint(source(t.Context(), "stuck", 0)), "step is 0")
			})
			t.Run("LeafServersMayShareTheRow", func(t *testing.T) {
				g, err := segment.Open(t.Context(), source, "shared", segment.Config{MaxStep: 20})
				require.NoError(t, err)
				defer g.Close()
				ours := make([]int64, 2000)
				var taking sync.WaitGroup
				taking.Go(func() {
					for i := range ours {
						ours[i], _ = g.Next(t.Context())
					}
				})
				var all []int64
				for range 100 {
					all = append(all, asLeaf(t, db)...)
				}
				taking.Wait()
				assert.Len(t, slices.Compact(slices.Sorted(slices.Values(append(all, ours...)))), 3000)
			})
		})
	}
}

func TestWriteIsCommittedWithAutocommitOff(t *testing.T) {
	t.Parallel()
	url := testserver.MariaDB(t).URL + "?autocommit=0"
	for _, want := range []string{"1 1001 <nil>", "1001 2001 <nil>"} {
		db, err := sql.Open("mysql", url)
		require.NoError(t, err)
		store, err := sqlstore.New(t.Context(), db, sqlstore.MySQL)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(segment.FromStore(store, 0)(t.Context(), "orders", 0)))
		require.NoError(t, db.Close())
	}
}

func TestPostgresSettingsDoNotMatter(t *testing.T) {
	t.Parallel()
	db, err := sql.Open("pgx", testserver.Postgres(t).URL+"&default_transaction_isolation=serializable&synchronous_commit=off")
	require.NoError(t, err)
	defer db.Close()
	store, err := sqlstore.New(t.Context(), db, sqlstore.Postgres)
	require.NoError(t, err)
	_, err = db.Exec(`CREATE TABLE leaf_alloc (biz_tag text PRIMARY KEY, max_id bigint, step int);
		INSERT INTO leaf_alloc VALUES ('orders', 1, 10);
		ALTER TABLE leaf_alloc ADD CONSTRAINT durable CHECK (current_setting('synchronous_commit') = 'on') NOT VALID;
		ALTER TABLE rota_records ADD CONSTRAINT durable CHECK (current_setting('synchronous_commit') = 'on')`)
	require.NoError(t, err)
	var replicas sync.WaitGroup
	for range 8 {
		replicas.Go(func() {
			for _, source := range slices.Repeat([]segment.Source{segment.FromStore(store, 1), sqlstore.Leaf(db, sqlstore.Postgres)}, 5) {
				_, _, err := source(t.Context(), "orders", 0)
				assert.NoError(t, err)
			}
		})
	}
	replicas.Wait()
}
