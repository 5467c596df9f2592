package replay

import "sync/atomic"

// An Allowance limits the memory that many bodies keep together. A body that finds
// it spent goes on streaming, but cannot be read again.
type Allowance struct {
	Bytes int64
	used  atomic.Int64
}

// take reports whether n more bytes fit. A negative n gives bytes back. A nil
// Allowance has no limit.
func (a *Allowance) take(n int) bool {
	if a == nil || n == 0 || a.used.Add(int64(n)) <= a.Bytes || n < 0 {
		return true
	}
	a.used.Add(int64(-n))
	return false
}
