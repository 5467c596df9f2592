// Package panics carries a panic in a user's function back to the goroutine that
// called rota, where an HTTP server or the user can recover from it.
package panics

import "sync"

// A Relay runs one function at a time. The zero Relay is ready to use.
type Relay struct {
	running sync.WaitGroup
	value   any // what recover returned
}

// Go runs f on a new goroutine.
func (r *Relay) Go(f func()) {
	r.running.Go(func() {
		defer func() { r.value = recover() }()
		f()
	})
}

// Wait returns when the function has returned or panicked.
func (r *Relay) Wait() { r.running.Wait() }

// Repanic panics if the function did. Call Wait first.
func (r *Relay) Repanic() {
	if r.value != nil {
		panic(r.value)
	}
}
