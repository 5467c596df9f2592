//go:build unix

package http1

import (
	"errors"
	"net"
	"syscall"
)

// A peeker looks at an idle socket without waiting.
type peeker struct {
	raw  syscall.RawConn
	read func(fd uintptr) bool // made once, so that a look allocates nothing
	err  error
	buf  [1]byte
}

// init reports whether conn is a socket.
func (p *peeker) init(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	p.read = func(fd uintptr) bool {
		_, p.err = syscall.Read(int(fd), p.buf[:]) // Go's sockets never block
		return true
	}
	var err error
	p.raw, err = socket.SyscallConn()
	return err == nil
}

// quiet reports whether the socket is open and has nothing to read. If it has, a
// byte is lost, and the connection must be closed.
func (p *peeker) quiet() bool { return p.raw.Read(p.read) == nil && errors.Is(p.err, syscall.EAGAIN) }
