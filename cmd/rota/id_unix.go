//go:build unix

package main

import (
	"io/fs"
	"os"
	"syscall"
)

// isPrivateDir reports whether no other user can have put a file or a link into a folder.
func isPrivateDir(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && int(stat.Uid) == os.Getuid() && info.Mode().Perm()&0o022 == 0
}
