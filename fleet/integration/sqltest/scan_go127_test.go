//go:build go1.27

package sqltest

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

func TestScanTakesWhatPgxTakes(t *testing.T) {
	t.Parallel()
	member := testserver.Postgres(t).OpenDB()
	g, err := upstream.New([]upstream.Member[*sql.DB]{{ID: "a", Value: member}}, upstream.Config[*sql.DB]{})
	require.NoError(t, err)
	defer g.Close()
	through := rotasql.OpenDB(g, rotasql.Config{ReadOnly: true})
	defer through.Close()

	scan := func(db *sql.DB, last string) string {
		var row struct {
			ID   int
			Tags []string
			Name sql.NullString
			JSON map[string]int
			Last int
		}
		err := db.QueryRowContext(t.Context(), `SELECT 7, ARRAY['a', 'b'], 'c', '{"d": 1}'::jsonb, `+last).Scan(&row.ID, &row.Tags, &row.Name, &row.JSON, &row.Last)
		return fmt.Sprint(row, err)
	}
	assert.Equal(t, "{7 [a b] {c true} map[d:1] 2} <nil>", scan(through, "2"))
	assert.Equal(t, scan(member, "'text'"), scan(through, "'text'"))
}
