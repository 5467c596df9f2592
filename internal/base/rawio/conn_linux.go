package rawio

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// largestCall bounds one system call to tens of microseconds, because the garbage
// collector cannot stop a thread that is inside one.
const largestCall = 256 << 10

// Wrap returns conn with its own Read and Write. They behave as net's do, in their
// errors too. The result has all the methods of a *net.TCPConn.
func Wrap(conn *net.TCPConn) net.Conn {
	raw, err := conn.SyscallConn()
	if err != nil {
		return conn
	}
	c := &rawConn{TCPConn: conn, raw: raw}
	c.reading.step, c.writing.step = c.reading.read, c.writing.write
	return c
}

type rawConn struct {
	*net.TCPConn
	raw              syscall.RawConn
	reading, writing transfer
}

// A transfer is one Read or Write. Its step is made once, and takes its input and gives
// its results through the fields, so that no call allocates.
type transfer struct {
	step func(fd uintptr) (done bool) // after false, it is called again when the socket is ready

	mu   sync.Mutex // held for a whole Read or Write; guards the rest
	data []byte
	n    int
	err  error
}

func (t *transfer) read(fd uintptr) (done bool) {
	for {
		n, err := read(fd, t.data[:min(len(t.data), largestCall)])
		switch {
		case err == nil:
			t.n = n
			return true
		case !errors.Is(err, syscall.EINTR):
			return t.stop("read", err)
		}
	}
}

func (t *transfer) write(fd uintptr) (done bool) {
	for t.n < len(t.data) {
		n, err := write(fd, t.data[t.n:min(len(t.data), t.n+largestCall)])
		switch {
		case err == nil:
			t.n += n
		case !errors.Is(err, syscall.EINTR):
			return t.stop("write", err)
		}
	}
	return true
}

func (t *transfer) stop(call string, err error) (done bool) {
	if errors.Is(err, syscall.EAGAIN) {
		return false
	}
	t.err = os.NewSyscallError(call, err)
	return true
}

func (c *rawConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return c.TCPConn.Read(p)
	}
	t := &c.reading
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = p
	n, err := c.finish("read", t, c.raw.Read(t.step))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *rawConn) Write(p []byte) (int, error) {
	t := &c.writing
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = p
	return c.finish("write", t, c.raw.Write(t.step))
}

// ReadSocket is syscall.Read, for a caller that has the descriptor from SyscallConn.
// Package http1 finds it by its name.
func (*rawConn) ReadSocket(fd uintptr, p []byte) (int, error) { return read(fd, p) }

// finish returns a transfer's results, and clears it. waitErr is a deadline or a Close.
func (c *rawConn) finish(op string, t *transfer, waitErr error) (int, error) {
	n, err := t.n, t.err
	t.data, t.n, t.err = nil, 0, nil
	if waitErr != nil {
		err = errors.Unwrap(waitErr) // its own operation is named "raw-read" or "raw-write"
	}
	if err != nil {
		return n, &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
	}
	return n, nil
}
