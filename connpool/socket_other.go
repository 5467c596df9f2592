//go:build !unix || aix

package connpool

import "syscall"

// closedByServer cannot tell on this system.
func closedByServer(syscall.RawConn) bool { return false }
