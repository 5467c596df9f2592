package rawio

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
)

func pair(t testing.TB) (near, far *net.TCPConn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { dialed.Close(); accepted.Close() })
	return dialed.(*net.TCPConn), accepted.(*net.TCPConn)
}

func TestItIsACorrectConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		near, far := pair(t)
		return Wrap(near), Wrap(far), func() { _, _ = near.Close(), far.Close() }, nil
	})
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	for want, cause := range map[error]func(near, far *net.TCPConn){
		net.ErrClosed:          func(near, _ *net.TCPConn) { _ = near.Close() },
		os.ErrDeadlineExceeded: func(near, _ *net.TCPConn) { _ = near.SetDeadline(time.Unix(1, 0)) },
		syscall.ECONNRESET:     func(_, far *net.TCPConn) { _ = far.SetLinger(0); _ = far.Close() },
	} {
		near, far := pair(t)
		cause(near, far)
		_, err := Wrap(near).Read(make([]byte, 1))
		assert.ErrorIs(t, err, want)
		assert.Regexp(t, `^read tcp 127\S+->127\S+: (read: )?`+want.Error()+`$`, err)
	}
}

func TestWriteLargerThanTheSocketsBufferArrivesWhole(t *testing.T) {
	near, far := pair(t)
	sent := make([]byte, 16<<20)
	for i := range sent {
		sent[i] = byte(i % 251)
	}
	go func() {
		_, _ = Wrap(near).Write(sent)
		_ = near.Close()
	}()
	received, err := io.ReadAll(Wrap(far))
	require.NoError(t, err)
	assert.True(t, string(sent) == string(received))
}
