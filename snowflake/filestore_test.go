package snowflake_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/storetest"
)

func TestFileStore(t *testing.T) {
	store, err := snowflake.NewFileStore(filepath.Join(t.TempDir(), "new", "ids"))
	require.NoError(t, err)
	storetest.Run(t, store)
}

func TestFileStoreIgnoresWhatAKillLeavesBehind(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "%41%2fb"), 0o700))
	for name, text := range map[string]string{"0-1.record": "whole", "0-1.new": "half of a longer record", "0-1.lock": "", "._0-1.record": "litter"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "%41%2fb", name), []byte(text), 0o600))
	}
	store, err := snowflake.NewFileStore(dir)
	require.NoError(t, err)
	swapped, err := store.CompareAndSwap(t.Context(), "A/b", "0-1", []byte("whole"), []byte("next"))
	require.NoError(t, err)
	assert.True(t, swapped)
	records, err := store.Load(t.Context(), "A/b")
	require.NoError(t, err)
	assert.Equal(t, map[string][]byte{"0-1": []byte("next")}, records)

	require.NoError(t, os.RemoveAll(dir))
	_, err = snowflake.Open(t.Context(), store, snowflake.Config{})
	assert.ErrorIs(t, err, os.ErrNotExist, "a store that has gone is not an empty one")
}
