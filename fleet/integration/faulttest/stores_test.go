package faulttest

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/snowflake/storetest"
)

// A backing is a store's server, which can be killed and started again.
type backing struct {
	kind, address string
	kill, start   func()
}

func startBacking(t *testing.T, kind string) backing {
	if kind == "file" {
		// The issuers cannot make this link again while it dangles.
		dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
		require.NoError(t, os.Symlink(dir, link))
		return backing{kind, link,
			func() { require.NoError(t, os.Rename(dir, dir+".away")) },
			func() { require.NoError(t, os.Rename(dir+".away", dir)) }}
	}
	s := map[string]func(testing.TB) *testserver.Server{
		"postgres": testserver.Postgres, "mariadb": testserver.MariaDB, "etcd": testserver.Etcd,
		"zookeeper": testserver.ZooKeeper, "redis": testserver.DurableRedis,
	}[kind](t)
	return backing{kind, cmp.Or(s.URL, s.Addr), s.Kill, s.Start}
}

func TestStores(t *testing.T) {
	var sound, broken string
	if !testing.Short() {
		sound, broken = buildIssuer(t, false), buildIssuer(t, true)
	}
	for _, kind := range []string{"file", "postgres", "mariadb", "etcd", "zookeeper", "redis"} {
		t.Run(kind, func(t *testing.T) {
			if testing.Short() { // the faults need the machine to themselves
				t.Parallel()
			}
			b := startBacking(t, kind)
			t.Run("Conforms", func(t *testing.T) {
				store, closeClient, err := Connect(t.Context(), kind, b.address)
				require.NoError(t, err)
				storetest.Run(t, store)
				t.Run("OpensFormatVersion1", func(t *testing.T) { assertOpensVersion1(t, b, store) })
				assert.NoError(t, closeClient())
			})
			t.Run("NoDuplicatesUnderFaults", func(t *testing.T) {
				testserver.Soak(t)
				f := newFleet(t, sound, b)
				for round := 0; round < 2 || f.issued.Load() < 10_000_000; round++ {
					f.suffer()
				}
				duplicates := f.duplicates()
				t.Logf("%d IDs, %d duplicates", f.issued.Load(), duplicates)
				assert.Zero(t, duplicates)
			})
			t.Run("DuplicatesWithoutTheCeilingCheck", func(t *testing.T) {
				testserver.Soak(t)
				f := newFleet(t, broken, b)
				for round := 0; f.duplicates() == 0; round++ {
					require.Less(t, round, 10, "the faults are too mild to show anything")
					f.suffer()
				}
				t.Logf("%d IDs, %d duplicates", f.issued.Load(), f.duplicates())
			})
		})
	}
}
