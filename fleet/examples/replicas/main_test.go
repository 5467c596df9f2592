package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testserver"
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
