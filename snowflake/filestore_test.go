package snowflake_test

import (
	"errors"
	"fmt"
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
	t.Parallel()
	store, err := snowflake.NewFileStore(filepath.Join(t.TempDir(), "new", "ids"))
	require.NoError(t, err)
	storetest.Run(t, store)
}

func TestFileStoreIgnoresWhatAKillLeavesBehind(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	dir := t.TempDir()
	store, err := snowflake.NewFileStore(dir)
	require.NoError(t, err)
	earlier, err := snowflake.Open(t.Context(), store, snowflake.Config{})
	require.NoError(t, err)
	require.NoError(t, earlier.Close()) // its worker is the first choice of the next
	paused := flock.New(filepath.Join(dir, "snowflake", fmt.Sprintf("0-%d.lock", earlier.Stats().Worker)))
	require.NoError(t, paused.Lock())
	defer paused.Close()
	g, err := snowflake.Open(t.Context(), store, snowflake.Config{Grant: 2 * time.Second})
	require.NoError(t, err)
	defer g.Close()
	assert.NotEqual(t, earlier.Stats().Worker, g.Stats().Worker)
}

func TestHostsWithTheirOwnFileStoresTakeDifferentWorkers(t *testing.T) {
	t.Parallel()
	workers := map[int]bool{}
	for range 16 {
		store, err := snowflake.NewFileStore(t.TempDir())
		require.NoError(t, err)
		g, err := snowflake.Open(t.Context(), store, snowflake.Config{})
		require.NoError(t, err)
		workers[g.Stats().Worker] = true
		require.NoError(t, g.Close())
	}
	assert.Greater(t, len(workers), 4, "16 draws from 32 give about 13")
}

func TestFileStoreGivesOutEveryWorker(t *testing.T) {
	t.Parallel()
	store, err := snowflake.NewFileStore(t.TempDir())
	require.NoError(t, err)
	var workers []int
	for range 8 {
		g, err := snowflake.Open(t.Context(), store, snowflake.Config{Layout: small})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, g.Close()) })
		workers = append(workers, g.Stats().Worker)
	}
	assert.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, workers)
}

func TestPinnedRestartOnALostStoreIsAsSafeAsNew(t *testing.T) {
	t.Parallel()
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
