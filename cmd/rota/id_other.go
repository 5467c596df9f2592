//go:build !unix

package main

import "io/fs"

// isPrivateDir needs no owner here, since each user has their own temporary folder.
func isPrivateDir(info fs.FileInfo) bool { return info.IsDir() }
