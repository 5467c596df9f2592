package snowflake

import (
	"syscall"
	"time"
)

// nap blocks the thread for d, or less if a signal arrives.
func nap(d time.Duration) {
	length := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&length, nil) // the caller checks the clock afterwards
}
