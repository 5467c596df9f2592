//go:build !linux

package rawio

import "net"

// Wrap returns conn, since only Linux has a stable way to make raw system calls.
func Wrap(conn *net.TCPConn) net.Conn { return conn }
