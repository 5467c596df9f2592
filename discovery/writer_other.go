//go:build !linux

package discovery

// openForWriting cannot tell on this system.
func openForWriting(string) bool { return false }
