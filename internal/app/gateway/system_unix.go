//go:build unix

package gateway

import (
	"errors"
	"math"
	"net"
	"syscall"
)

func openFileLimit() uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) //nolint:unconvert // It is signed on FreeBSD.
}

const canPeek = true

// awaitHangUp waits until the peer sends something or hangs up, and reports which.
// It takes no byte from the connection.
func awaitHangUp(conn *net.TCPConn) (hungUp bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Read(func(fd uintptr) (done bool) {
		n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
			return false
		}
		hungUp = n <= 0
		return true
	})
	return hungUp
}
