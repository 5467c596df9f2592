package faulttest

import (
	"database/sql"
	"io"
	"log"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
)

// A stored is a record of format version 1, with its place in each kind of store.
type stored struct{ space, key, file, etcd, zooKeeper, value string }

// The release of format version 1 wrote these values, with its clock in the year 2080.
var version1 = []stored{
	{"Shop.eu/1", "0-0", "%53hop%2eeu%2f1/0-0.record", "/rota/Shop.eu%2F1/0-0", "/rota/Shop%2Eeu%2F1/0-0",
		`{"version":1,"crc32":910575171,"data":{"layout":{"epoch":"2021-01-01T00:00:00Z","tick_ns":1000000,"bits":[41,5,5,12],"sequence_above_worker":false},"revision":1,"owner":"J2ZUYNAPPRLZ264KMCR4QINE6P","floor":0,"ceiling":1861833610000}}`},
	{"segment:orders", "counter", "segment%3aorders/counter.record", "/rota/segment:orders/counter", "/rota/segment:orders/counter",
		`{"version":1,"crc32":2909128229,"data":{"next":1001}}`},
}

// put writes a record with the server's own client.
func (b backing) put(t *testing.T, r stored) error {
	switch b.kind {
	case "file":
		file := filepath.Join(b.address, r.file)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		return os.WriteFile(file, []byte(r.value), 0o600)
	case "redis":
		client := redis.NewClient(&redis.Options{Addr: b.address})
		defer client.Close()
		return client.HSet(t.Context(), "rota:ids:"+r.space, r.key, r.value).Err()
	case "etcd":
		client, err := clientv3.NewFromURL(b.address)
		require.NoError(t, err)
		defer client.Close()
		_, err = client.Put(t.Context(), r.etcd, r.value)
		return err
	case "zookeeper":
		conn, _, err := zk.Connect([]string{b.address}, 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
		require.NoError(t, err)
		defer conn.Close()
		for _, parent := range []string{"/rota", path.Dir(r.zooKeeper)} {
			_, _ = conn.Create(parent, nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll)) // it may be there
		}
		_, err = conn.Create(r.zooKeeper, []byte(r.value), zk.FlagPersistent, zk.WorldACL(zk.PermAll))
		return err
	default:
		driver, values := "pgx", "($1, $2, $3)"
		if b.kind == "mariadb" {
			driver, values = "mysql", "(?, ?, ?)"
		}
		db, err := sql.Open(driver, b.address)
		require.NoError(t, err)
		defer db.Close()
		_, err = db.Exec("INSERT INTO rota_records (space, name, value) VALUES "+values, r.space, r.key, []byte(r.value))
		return err
	}
}

func assertOpensVersion1(t *testing.T, b backing, store snowflake.Store) {
	for _, r := range version1 {
		require.NoError(t, b.put(t, r))
	}
	start, _, err := segment.FromStore(store, 1)(t.Context(), "orders", 0)
	require.NoError(t, err)
	assert.EqualValues(t, 1001, start)

	ids, err := snowflake.Open(t.Context(), store, snowflake.Config{Space: "Shop.eu/1"})
	require.NoError(t, err)
	assert.NotZero(t, ids.Stats().Worker, "worker 0 is still granted")
	assert.NoError(t, ids.Close())
}
