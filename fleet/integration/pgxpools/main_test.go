package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/upstream"
)

func TestQueriesOverPools(t *testing.T) {
	t.Parallel()
	a, b := testserver.Postgres(t), testserver.Postgres(t)
	readsFromA := func(t *testing.T) int {
		var out strings.Builder
		require.NoError(t, run(t.Context(), []string{a.URL, b.URL}, &out))
		return strings.Count(out.String(), fmt.Sprintln("read from port", a.Port))
	}

	t.Run("reads are shared", func(t *testing.T) { assert.Equal(t, 2, readsFromA(t)) })
	t.Run("a write that may have arrived is not repeated", func(t *testing.T) {
		var members []upstream.Member[*pgxpool.Pool]
		for _, server := range []*testserver.Server{a, b} {
			pool, err := pgxpool.New(t.Context(), server.URL)
			require.NoError(t, err)
			defer pool.Close()
			members = append(members, upstream.Member[*pgxpool.Pool]{ID: server.Addr, Value: pool})
		}
		group, err := upstream.New(members, upstream.Config[*pgxpool.Pool]{})
		require.NoError(t, err)
		defer group.Close()

		require.Error(t, write(t.Context(), group, "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)"))
		stats := group.Stats()
		assert.EqualValues(t, 1, stats[0].Picks+stats[1].Picks)
		assert.EqualValues(t, 1, stats[0].Failures+stats[1].Failures)

		// A procedure that calls another server can commit, and then pass on "too many connections".
		require.Error(t, write(t.Context(), group, "DO 'BEGIN RAISE too_many_connections; END'"))
		stats = group.Stats()
		assert.EqualValues(t, 2, stats[0].Picks+stats[1].Picks)
	})
	t.Run("a dead server costs no query", func(t *testing.T) {
		b.Kill()
		assert.Equal(t, 4, readsFromA(t))
	})
}
