package main

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/upstream"
)

func Example() {
	main()
	// Output:
	// hello 0
	// hello 1
	// hello 2
}

func TestServerThatResetsIsBlamedAndTheClientSeesIt(t *testing.T) {
	listen := func(handle func(*net.TCPConn)) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { listener.Close() })
		go serve(listener, handle)
		return listener.Addr().String()
	}
	resets := listen(func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	group, err := upstream.New([]upstream.Member[string]{{ID: "a", Value: resets}}, upstream.Config[string]{})
	require.NoError(t, err)
	defer group.Close()

	conn, err := net.Dial("tcp", listen(func(client *net.TCPConn) { forward(group, client) }))
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "x")
	require.NoError(t, err)
	_, err = io.ReadAll(conn)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	assert.Eventually(t, func() bool { return group.Stats()[0].Failures == 1 }, 10*time.Second, time.Millisecond)
}
