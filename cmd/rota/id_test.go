//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// setHome gives the test its own home, and returns its own temporary folder.
func setHome(t *testing.T, home string) string {
	temp := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("TMPDIR", temp)
	return temp
}

func TestIDCommandsThatRunAtOnceShareNoID(t *testing.T) {
	for name, home := range map[string]string{"a home": t.TempDir(), "no home": "", "a home that cannot be written": os.DevNull} {
		t.Run(name, func(t *testing.T) {
			temp := setHome(t, home)
			var outputs [4][]string
			var running sync.WaitGroup
			for i := range outputs {
				running.Go(func() {
					out, err := rota(t, "id --count 20000")
					assert.NoError(t, err)
					outputs[i] = strings.Fields(out)
				})
			}
			running.Wait()
			distinct := len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(outputs[:]...)))))
			assert.Equal(t, 80000, distinct)
			inTemp, err := os.ReadDir(temp)
			require.NoError(t, err)
			assert.Equal(t, name == "a home", len(inTemp) == 0)
		})
	}
}

func TestIDMakesEveryLayoutFromOneCacheFolder(t *testing.T) {
	setHome(t, t.TempDir())
	for name := range layouts {
		_, err := rota(t, "id --layout "+name)
		assert.NoError(t, err)
	}
}

func TestIDRefusesATemporaryFolderThatOthersCanWrite(t *testing.T) {
	dir := filepath.Join(setHome(t, ""), fmt.Sprint("rota-", os.Getuid()))
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.Chmod(dir, 0o777))
	_, err := rota(t, "id")
	require.ErrorContains(t, err, "give --id-store or --worker")
	_, err = rota(t, "id --worker 3")
	assert.NoError(t, err)
}
