package zkstore_test

import (
	"io"
	"log"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/zkstore"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestProgramsWithTheirOwnACLsShareOnlyTheParent(t *testing.T) {
	t.Parallel()
	address := testserver.ZooKeeper(t).Addr
	login := func(user string) (*zk.Conn, *zkstore.Store) {
		conn, _, err := zk.Connect([]string{address}, 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		require.NoError(t, conn.AddAuth("digest", []byte(user+":test")))
		return conn, zkstore.New(conn, zk.DigestACL(zk.PermAll, user, "test"))
	}
	create := func(store *zkstore.Store, space string) error {
		_, err := store.CompareAndSwap(t.Context(), space, "key", nil, []byte("value"))
		return err
	}
	conn, orders := login("orders")
	_, billing := login("billing")
	require.NoError(t, create(orders, "orders"))
	require.NoError(t, create(billing, "billing"))
	_, err := billing.Load(t.Context(), "orders")
	require.ErrorIs(t, err, zk.ErrNoAuth)

	_, err = conn.SetACL("/rota", zk.DigestACL(zk.PermAll, "orders", "test"), -1)
	require.NoError(t, err)
	assert.ErrorContains(t, create(billing, "invoices"), "the ACL of /rota does not let this client create /rota/invoices")
}
