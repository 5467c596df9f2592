// Package lighter keeps "make test" short. The race detector makes a busy test ten times as slow. So
// with -race and -short such a test does less, and "make test" also runs its package in full without
// the detector. "make soak" runs it in full with the detector.
package lighter

import "testing"

// On reports whether busy tests should do less.
func On() bool { return race && testing.Short() }

// Count returns n, or an eighth of it if [On].
func Count(n int) int {
	if On() {
		return max(n/8, 1)
	}
	return n
}

// Skip skips a test that cannot do less, such as a simulation, if [On].
func Skip(t *testing.T) {
	if On() {
		t.Skip("make test runs this without the race detector")
	}
}
