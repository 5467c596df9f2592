package rediscursor_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota"
	"github.com/rota/rota/fleet/rediscursor"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, server *testserver.Server, cfg rediscursor.Config) *rediscursor.Cursor[string] {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: time.Hour})
	cursor, err := rediscursor.New(client, "jobs", []string{"a", "b", "c"}, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()); assert.NoError(t, cursor.Close()) })
	return cursor
}

func turns(t *testing.T, cursors ...*rediscursor.Cursor[string]) (order string) {
	for _, c := range cursors {
		node, err := c.Next(t.Context())
		assert.NoError(t, err)
		order += node
	}
	return order
}

func TestGatewaysKeepOneRotation(t *testing.T) {
	server, patient := testserver.Redis(t), rediscursor.Config{Timeout: time.Minute}
	x, y := open(t, server, patient), open(t, server, patient)
	assert.Equal(t, "abcab", turns(t, x, y, y, x, y))
	var wg sync.WaitGroup
	for range 150 {
		wg.Go(func() { turns(t, x, y) })
	}
	wg.Wait()
	y.Update(nil)
	_, err := y.Next(t.Context())
	require.ErrorIs(t, err, rota.ErrNoNodes)
	assert.Equal(t, "c", turns(t, x))
}

func TestCursorFallsBackReportsAndReturns(t *testing.T) {
	for _, outage := range []func(*testserver.Server) (end func()){
		(*testserver.Server).Freeze,
		func(s *testserver.Server) func() { s.Kill(); return s.Start },
	} {
		server, changes := testserver.Redis(t), make(chan error, 10)
		c := open(t, server, rediscursor.Config{Timeout: 500 * time.Millisecond, Retry: 10 * time.Millisecond, OnChange: func(err error) { changes <- err }})
		turns(t, c)
		end := outage(server)
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, _ = c.Next(hasty)
		cancel()
		assert.ErrorContains(t, <-changes, "rota:cursor:jobs")
		assert.False(t, c.Shared())
		assert.Contains(t, "abcabcab", turns(t, c, c, c, c, c, c))

		end()
		require.NoError(t, <-changes)
		require.Eventually(t, c.Shared, 10*time.Second, time.Millisecond)
		assert.Contains(t, "abcabc", turns(t, c, open(t, server, rediscursor.Config{Timeout: time.Minute}), c))
	}
}

// A farConn takes 40 ms for each round trip.
type farConn struct{ net.Conn }

func (c farConn) Write(p []byte) (int, error) {
	time.Sleep(40 * time.Millisecond)
	return c.Conn.Write(p)
}

func TestCursorUsesARedisWhoseHandshakeTakesLongerThanTheTimeout(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr, ContextTimeoutEnabled: true,
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			time.Sleep(80 * time.Millisecond)
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return farConn{conn}, err
		}})
	defer client.Close()
	c, err := rediscursor.New(client, "jobs", []string{"a"}, rediscursor.Config{Retry: 10 * time.Millisecond})
	require.NoError(t, err)
	defer c.Close()
	turns(t, c)
	require.Eventually(t, c.Shared, 10*time.Second, time.Millisecond)
}
