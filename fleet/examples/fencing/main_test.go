package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
)

func TestStaleHolderIsRefused(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), testserver.Redis(t).Addr, &out))
	assert.Equal(t, `the heir writes: <nil>
the sleeper writes: counter: the token is stale
the sleeper unlocks: redislock: the hold is lost: "fencing-example": its lease ran out
`, out.String())
}
