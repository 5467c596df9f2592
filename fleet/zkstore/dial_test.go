package zkstore_test

import (
	"context"
	"io"
	"log"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/zkstore"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestDialGivesUpOnlyOnASilentServer(t *testing.T) {
	t.Parallel()
	server := testserver.ZooKeeper(t).Addr
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()

	// connect dials first once, and the real server after that.
	connect := func(first string) (*zkstore.Store, *atomic.Int32) {
		var dials atomic.Int32
		dial := func(network, address string, timeout time.Duration) (net.Conn, error) {
			if dials.Add(1) == 1 {
				address = first
			}
			return zkstore.Dial(network, address, timeout)
		}
		conn, _, err := zk.Connect([]string{server}, time.Minute, zk.WithDialer(dial), zk.WithLogger(log.New(io.Discard, "", 0)))
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		return zkstore.New(conn, nil), &dials
	}
	loads := func(store *zkstore.Store) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // the client alone waits 400 s
		defer cancel()
		for {
			if _, err := store.Load(ctx, "space"); err == nil {
				return
			}
			require.NoError(t, ctx.Err())
		}
	}

	answered, answeredDials := connect(server)
	loads(answered)
	before := answeredDials.Load()
	unanswered, unansweredDials := connect(silent.Addr().String())
	loads(unanswered)
	assert.Greater(t, unansweredDials.Load(), int32(1))
	loads(answered)
	assert.Equal(t, before, answeredDials.Load(), "the older connection is still open")
}

func TestDialNamesTheSilentServer(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	conn, err := zkstore.Dial("tcp", silent.Addr().String(), time.Minute)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = conn.Read(make([]byte, 1))
	assert.EqualError(t, err, "zkstore: "+silent.Addr().String()+" sent nothing for 5s")
}
