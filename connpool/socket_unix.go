//go:build unix && !aix

package connpool

import (
	"errors"
	"runtime"
	"syscall"
)

// Linux's TCP_INFO begins with a byte for the connection's state.
const linuxTCPInfo, linuxEstablished = 11, 1

// closedByServer asks the kernel whether an idle connection has ended. It takes no data, and does not wait.
func closedByServer(socket syscall.RawConn) (closed bool) {
	if socket == nil {
		return false
	}
	// Unlike Read, Control ignores a deadline that the last borrower has left.
	err := socket.Control(func(fd uintptr) {
		n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		switch {
		case err != nil:
			closed = errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.ETIMEDOUT)
		case n == 0:
			closed = true
		case runtime.GOOS == "linux": // a last message, such as TLS sends, hides the end from a peek
			info, err := syscall.GetsockoptInet4Addr(int(fd), syscall.IPPROTO_TCP, linuxTCPInfo) // any four bytes
			closed = err == nil && info[0] != linuxEstablished
		}
	})
	return closed || err != nil
}
