package http1

import (
	"slices"
	"sync"
	"time"
)

// maxIdle connections take about 10 MiB, and cover a burst from 1,000 clients.
const maxIdle = 1024

// A pool holds a backend's idle connections.
type pool struct {
	mu sync.Mutex // guards every field
	// The last connection is taken first, so that the surplus stays unused and expires.
	idle []*conn
	// logins are in the middle of one client's login, by that client's name.
	logins  map[string]*conn
	sweeper *time.Timer // nil while there is nothing to expire
	sweepAt time.Time
	closed  bool
}

// take returns a connection that looks usable, or nil. With a login, it prefers the
// connection on which that login began.
func (p *pool) take(login string) *conn {
	for {
		c := p.pop(login)
		if c == nil || time.Until(c.idleUntil) > 0 && c.endIdle() {
			return c
		}
		c.Abort()
	}
}

func (p *pool) pop(login string) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.logins[login]; c != nil {
		delete(p.logins, login)
		return c
	}
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return c
}

// put keeps a connection for up to the given time, and reports whether it did. With
// a login, only that login can take it again.
func (p *pool) put(c *conn, login string, idleLimit time.Duration) bool {
	c.idleSince = time.Now()
	keep := min(idleLimit, c.retireAt.Sub(c.idleSince))
	c.idleUntil = c.idleSince.Add(keep)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || keep <= 0 || len(p.idle)+len(p.logins) >= maxIdle || p.logins[login] != nil {
		return false
	}
	c.beginIdle()
	switch {
	case login == "":
		p.idle = append(p.idle, c)
	case p.logins == nil:
		p.logins = map[string]*conn{login: c}
	default:
		p.logins[login] = c
	}
	p.sweepBy(c.idleUntil)
	return true
}

// sweepBy needs p.mu.
func (p *pool) sweepBy(at time.Time) {
	switch {
	case p.sweeper == nil:
		p.sweeper, p.sweepAt = time.AfterFunc(time.Until(at), p.sweep), at
	case at.Before(p.sweepAt):
		p.sweepAt = at
		p.sweeper.Reset(time.Until(at))
	}
}

func (p *pool) sweep() {
	now := time.Now()
	p.closeIf(func(c *conn) bool { return !c.idleUntil.After(now) })
}

// closeIf closes some connections, and sets the next sweep for the rest.
func (p *pool) closeIf(unwanted func(*conn) bool) {
	var closing []*conn
	remove := func(c *conn) bool {
		if unwanted(c) {
			closing = append(closing, c)
			return true
		}
		p.sweepBy(c.idleUntil)
		return false
	}
	p.mu.Lock()
	if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
	p.idle = slices.DeleteFunc(p.idle, remove)
	for login, c := range p.logins {
		if remove(c) {
			delete(p.logins, login)
		}
	}
	p.mu.Unlock()
	for _, c := range closing {
		c.Abort()
	}
}

func (p *pool) closeIdle() { p.closeIf(func(*conn) bool { return true }) }

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}
