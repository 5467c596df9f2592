//go:build race

package rawio

import "syscall"

// The race detector must see the usual calls. They tell it that a write to a socket
// happens before the read that gets the bytes.

func read(fd uintptr, p []byte) (int, error)  { return syscall.Read(int(fd), p) }
func write(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }
