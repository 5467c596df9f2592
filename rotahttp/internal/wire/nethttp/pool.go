package nethttp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// maxDials stops a request from dialling for ever at a backend that closes each new
// connection or allows no streams. A burst needs one dial for each 100 requests.
const maxDials = 32

var errNoStream = errors.New("the backend's HTTP/2 connections take no requests")

// A pool holds a backend's connections, and opens another when all are full.
type pool struct {
	cfg wire.Config

	mu      sync.Mutex // guards the rest
	conns   []*conn
	dialing *dialing // nil if no dial is in progress
	closed  bool
}

// dialing is a dial that all requests without a connection wait for.
type dialing struct {
	done      chan struct{}
	err       error
	abandoned bool // the request that made it has ended, so err is no news
}

// reserve returns a connection with a place for one stream. release must follow.
func (p *pool) reserve(ctx context.Context) (c *conn, reused bool, err error) {
	for dials := 0; dials < maxDials; {
		p.mu.Lock()
		if c := p.find(); c != nil {
			reused, c.used = c.used, true
			p.mu.Unlock()
			return c, reused, nil
		}
		d, mine := p.dialing, p.dialing == nil
		if mine {
			d = &dialing{done: make(chan struct{})}
			p.dialing = d
		}
		p.mu.Unlock()

		if mine {
			dials++
			if c := p.dial(ctx, d); c != nil {
				return c, false, nil
			}
		}
		select {
		case <-d.done:
			if d.err != nil && (mine || !d.abandoned) {
				return nil, false, d.err
			}
		case <-ctx.Done():
			return nil, false, context.Cause(ctx)
		}
	}
	return nil, false, errNoStream
}

// dial opens a connection, and returns it if it could reserve the first stream.
func (p *pool) dial(ctx context.Context, d *dialing) (reserved *conn) {
	var c *conn
	d.abandoned = true // if a user's dial function panics
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dialing = nil
		close(d.done)
		if c == nil {
			return
		}
		p.conns = append(p.conns, c)
		if c.Reserve() == nil {
			c.streams, c.used, reserved = 1, true, c
		} else {
			p.retire(c)
		}
	}()
	c, d.err = dial(ctx, p.cfg)
	d.abandoned = ctx.Err() != nil
	return nil
}

// find reserves a stream on the oldest connection that has room. It needs p.mu.
func (p *pool) find() *conn {
	now := time.Now()
	for i := 0; i < len(p.conns); {
		switch c := p.conns[i]; {
		case now.After(c.retireAt) || c.socket.dead(now):
			p.retire(c)
		case c.Reserve() == nil:
			c.streams++
			return c
		case c.streams == 0: // it is closed, or the backend is retiring it
			p.retire(c)
		default:
			i++
		}
	}
	return nil
}

// retire needs p.mu.
func (p *pool) retire(c *conn) {
	c.retired = true
	p.conns = slices.DeleteFunc(p.conns, func(other *conn) bool { return other == c })
	if c.streams == 0 {
		_ = c.Close()
	}
}

func (p *pool) release(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.streams--; c.streams == 0 && (c.retired || p.closed) {
		p.retire(c)
	}
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range slices.Clone(p.conns) {
		if c.streams == 0 {
			p.retire(c)
		}
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}
