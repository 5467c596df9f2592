package connpool

import (
	"net"
	"syscall"
)

// socketOf returns the socket under a connection, or nil if it shows none.
func socketOf(conn any) syscall.RawConn {
	switch conn := conn.(type) {
	case syscall.Conn:
		socket, _ := conn.SyscallConn() // nil after an error
		return socket
	case interface{ NetConn() net.Conn }: // such as a *tls.Conn
		return socketOf(conn.NetConn())
	default:
		return nil
	}
}
