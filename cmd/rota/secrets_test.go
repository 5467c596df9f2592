//go:build unix

package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusedFlagShowsNoPasswordOrQuery(t *testing.T) {
	t.Parallel()
	const address = "http://me:secret@a:bad?token=secret"
	for _, args := range [][]string{
		{address}, {"--dns", address}, {"--host", address, "a:1"}, {"--tls-ca", address, "a:1"}, {"--kubernetes", "a/b", "--kubernetes-server", address},
	} {
		command := exec.CommandContext(t.Context(), os.Args[0], append([]string{"proxy", "--check"}, args...)...)
		command.Env = append(os.Environ(), "ROTA_TEST_MAIN=1")
		output, err := command.CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), "a:bad")
		assert.NotContains(t, string(output), "secret")
	}
}
