// Package counter is a resource that checks fencing tokens. In SQL the same check is
//
//	UPDATE counter SET value = $1, token = $2 WHERE token <= $2
package counter

import (
	"errors"
	"sync"
)

// ErrStale means that a later holder has used the counter.
var ErrStale = errors.New("counter: the token is stale")

// A Counter is read and then written by whoever holds its lock.
type Counter struct {
	mu           sync.Mutex // the check and the access must be one step
	value, token int64
}

// Read is fenced too, or an old holder could still write between a new holder's
// read and its write.
func (c *Counter) Read(token int64) (value int64, err error) {
	err = c.fenced(token, func() { value = c.value })
	return value, err
}

// Write sets the value.
func (c *Counter) Write(token, value int64) error {
	return c.fenced(token, func() { c.value = value })
}

func (c *Counter) fenced(token int64, access func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token < c.token {
		return ErrStale
	}
	c.token = token
	access()
	return nil
}
