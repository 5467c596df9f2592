package replay

import "sync/atomic"

// An Allowance limits the memory that many bodies keep together. A body that finds
// it spent goes on streaming, but cannot be read again.
type Allowance struct {
	limit, used atomic.Int64
}

// SetLimit may be called at any time. Bodies keep what they have taken.
func (a *Allowance) SetLimit(bytes int) { a.limit.Store(int64(bytes)) }

// take reports whether n more bytes fit. A negative n gives bytes back. A nil
// Allowance has no limit.
func (a *Allowance) take(n int) bool {
	if a == nil || n == 0 || a.used.Add(int64(n)) <= a.limit.Load() || n < 0 {
		return true
	}
	a.used.Add(int64(-n))
	return false
}
