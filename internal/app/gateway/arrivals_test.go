package gateway

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

const firstLine, restOfHead = "GET / HTTP/1.1\r\n", "Host: a\r\n\r\n"

type testServer struct {
	t       *testing.T
	address string
	stop    context.CancelFunc
	stopped chan error
}

func startServer(t *testing.T, shutdownTimeout time.Duration) testServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	s := testServer{t, listener.Addr().String(), stop, make(chan error, 1)}
	cfg := Config{HeaderTimeout: time.Hour, ShutdownTimeout: shutdownTimeout, Handler: rotahttp.HandlerConfig{ClientTimeout: time.Hour}, Log: slog.New(slog.DiscardHandler)}
	go func() {
		s.stopped <- serve(ctx, listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), cfg)
	}()
	return s
}

func (s testServer) dial(text string) net.Conn {
	conn, err := net.Dial("tcp", s.address)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	fmt.Fprint(conn, text)
	return conn
}

// finish sends the end of a request, and reports whether its answer closes the connection.
func (s testServer) finish(conn net.Conn, text string) (closes bool) {
	fmt.Fprint(conn, text)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(s.t, err)
	require.NoError(s.t, response.Body.Close())
	assert.Equal(s.t, http.StatusOK, response.StatusCode)
	return response.Close
}

func (s testServer) awaitEnd() {
	select {
	case err := <-s.stopped:
		assert.NoError(s.t, err)
	case <-time.After(20 * time.Second):
		s.t.Error("the server is still running")
	}
}

func TestRequestThatIsArrivingAtShutdownIsAnswered(t *testing.T) {
	const settle = 100 * time.Millisecond // nothing shows a client that its bytes have been read
	for name, c := range map[string]struct {
		reused        bool
		before, after string
	}{
		"new connection":    {false, firstLine, restOfHead},
		"no byte yet":       {false, "", firstLine + restOfHead},
		"reused connection": {true, firstLine, restOfHead},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t, time.Hour)
			conn := s.dial("")
			if c.reused {
				assert.False(t, s.finish(conn, firstLine+restOfHead))
				time.Sleep(settle)
			}
			fmt.Fprint(conn, c.before)
			s.finish(s.dial(firstLine), restOfHead) // so conn has been accepted
			time.Sleep(settle)
			s.stop()
			require.Eventually(t, func() bool {
				late, err := net.Dial("tcp", s.address)
				return err != nil || late.Close() != nil
			}, 20*time.Second, time.Millisecond)
			time.Sleep(settle)
			assert.True(t, s.finish(conn, c.after))
			s.awaitEnd()
		})
	}
}

func TestIdleConnectionsDoNotDelayShutdown(t *testing.T) {
	s := startServer(t, time.Hour)
	s.dial(preface + "\x00\x00\x00\x04\x00\x00\x00\x00\x00") // HTTP/2 with its settings
	s.dial(firstLine).Close()
	s.finish(s.dial("OPTIONS * HTTP/1.1\r\n"), restOfHead) // it never gets to the handler
	s.finish(s.dial(firstLine), restOfHead)
	s.stop()
	s.awaitEnd()
}

func TestShutdownTimeoutEndsTheWaitForARequest(t *testing.T) {
	s := startServer(t, 50*time.Millisecond)
	s.dial(firstLine)
	s.finish(s.dial(firstLine), restOfHead)
	s.stop()
	s.awaitEnd()
}
