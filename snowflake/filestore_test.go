package snowflake_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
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

func TestPausedWriterHoldsUpOnlyItsOwnWorker(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "snowflake"), 0o700))
	paused := flock.New(filepath.Join(dir, "snowflake", "0-0.lock"))
	require.NoError(t, paused.Lock())
	defer paused.Close()
	store, err := snowflake.NewFileStore(dir)
	require.NoError(t, err)
	g, err := snowflake.Open(t.Context(), store, snowflake.Config{Grant: 2 * time.Second})
	require.NoError(t, err)
	defer g.Close()
	assert.Positive(t, g.Stats().Worker)
}

func TestPinnedRestartOnALostStoreIsAsSafeAsNew(t *testing.T) {
	var last snowflake.ID
	for range 2 {
		store, err := snowflake.NewFileStore(t.TempDir())
		require.NoError(t, err)
		g, err := snowflake.Open(t.Context(), store, snowflake.Config{PinWorker: true, Borrow: time.Minute})
		require.NoError(t, err)
		ids := make([]snowflake.ID, 200_000)
		require.NoError(t, errors.Join(g.Fill(ids), g.Close()))
		assert.Greater(t, ids[0], last)
		last = ids[len(ids)-1]
	}
}
