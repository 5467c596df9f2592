package discovery

import (
	"os"
	"syscall"
)

// These file systems refuse leases for other reasons too. The numbers are from linux/magic.h.
const nfs, cifs, smb2 = 0x6969, 0xff534d42, 0xfe534d42

// openForWriting reports whether some process is known to have the file open for writing.
// Linux refuses a read lease on such a file, but tells only its owner and root.
func openForWriting(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	var system syscall.Statfs_t
	if syscall.Fstatfs(int(file.Fd()), &system) != nil {
		return false
	}
	if kind := uint32(system.Type); kind == nfs || kind == cifs || kind == smb2 {
		return false
	}
	fcntl := func(command, argument uintptr) syscall.Errno {
		_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, file.Fd(), command, argument)
		return errno
	}
	// A writer that comes during the lease causes a signal. Go programs already ignore this one.
	if fcntl(syscall.F_SETSIG, uintptr(syscall.SIGURG)) != 0 {
		return false
	}
	defer func() { _ = fcntl(syscall.F_SETLEASE, syscall.F_UNLCK) }() // closing would not end it while a forked child shares the file
	return fcntl(syscall.F_SETLEASE, syscall.F_RDLCK) == syscall.EAGAIN
}
