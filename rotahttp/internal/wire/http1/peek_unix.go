//go:build unix

package http1

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// A peeker uses a socket directly. Its callbacks are made once, and pass their
// inputs and results through its fields, so that no call allocates.
type peeker struct {
	raw   syscall.RawConn
	read  func(fd uintptr)
	write func(fd uintptr) bool

	buf  [1]byte
	to   io.Writer // nil once written to
	data []byte
	n    int
	err  error
}

// A socketReader is a connection from package rawio.
type socketReader interface {
	ReadSocket(fd uintptr, p []byte) (int, error)
}

// init reports whether conn is a socket.
func (p *peeker) init(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	p.read = func(fd uintptr) { _, p.err = syscall.Read(int(fd), p.buf[:]) } // Go's sockets never block
	if cheaper, ok := conn.(socketReader); ok {
		p.read = func(fd uintptr) { _, p.err = cheaper.ReadSocket(fd, p.buf[:]) }
	}
	p.write = func(uintptr) (done bool) {
		if p.to == nil {
			return true
		}
		p.n, p.err = p.to.Write(p.data)
		p.to, p.data = nil, nil
		return p.err != nil
	}
	var err error
	p.raw, err = socket.SyscallConn()
	return err == nil
}

// quiet reports whether the socket is open and has nothing to read. If it has, a
// byte is lost, and the connection must be closed.
func (p *peeker) quiet() bool {
	return p.raw.Control(p.read) == nil && errors.Is(p.err, syscall.EAGAIN)
}

// writeAndWait writes data, and waits until the socket has something to read or its
// read deadline passes. A plain Read would first make a system call that finds nothing.
// The write is inside the wait, so that the answer cannot arrive before the wait begins.
func (p *peeker) writeAndWait(to io.Writer, data []byte) (int, error) {
	p.to, p.data = to, data
	if _ = p.raw.Read(p.write); p.to != nil { // the wait failed before the write
		p.to, p.data = nil, nil
		return to.Write(data)
	}
	return p.n, p.err
}
