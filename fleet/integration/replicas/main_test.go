package main

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/upstream"
)

func TestReadsGoToTheReplicaUntilItDies(t *testing.T) {
	primary, replica := testserver.Postgres(t), testserver.Postgres(t)
	for _, want := range []*testserver.Server{replica, primary} {
		var out strings.Builder
		require.NoError(t, run(t.Context(), []string{primary.URL, replica.URL}, &out))
		assert.Equal(t, strings.Repeat(fmt.Sprintln("read from port", want.Port), 4), out.String())
		replica.Kill()
	}
}

func TestOnlyTheServersTroubleCountsAgainstIt(t *testing.T) {
	server := testserver.Postgres(t)
	db, err := sql.Open("pgx", server.URL+"&statement_timeout=500")
	require.NoError(t, err)
	defer db.Close()
	query := func(text string, args ...any) upstream.Outcome {
		err := db.QueryRowContext(t.Context(), text, args...).Scan(new(int))
		require.Error(t, err, text)
		return outcome(err)
	}
	for _, wrong := range []string{
		"SELEKT 1", "SELECT 'not a number'", "SELECT 1, 2", "SELECT 1 WHERE false", "SELECT $1::int",
		"SELECT 1 FROM pg_sleep(5)", "SELECT length(repeat('x', 2000000000))", "SELECT currval('no_sequence')",
	} {
		assert.Equal(t, upstream.Success, query(wrong), wrong)
	}
	assert.Equal(t, upstream.Success, query("SELECT $1::int", "text"))
	assert.Equal(t, upstream.Failure, query("SELECT 1 FROM pg_terminate_backend(pg_backend_pid()), pg_sleep(0.2)"))
	server.Kill()
	assert.NotEqual(t, upstream.Success, query("SELECT 1"))
}
