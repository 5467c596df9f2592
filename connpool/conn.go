package connpool

import (
	"sync/atomic"

	"github.com/jackc/puddle/v2"

	"github.com/rota/rota/upstream"
)

// A Conn is a borrowed connection. Nobody else has it until Done.
type Conn[T, C any] struct {
	value    C
	lease    upstream.Lease[T]
	pool     *memberPool[T, C]
	resource *puddle.Resource[pooled[C]]
	returned atomic.Bool
}

// Value returns the connection, which must not be used after Done.
func (c *Conn[T, C]) Value() C { return c.value }

// Node returns the member that the connection leads to.
func (c *Conn[T, C]) Node() *upstream.Node[T] { return c.lease.Node() }

// SetError says why the connection failed. Call it before Done; see [upstream.Lease.SetError].
func (c *Conn[T, C]) SetError(err error) { c.lease.SetError(err) }

// Done returns the connection. After Success or Busy it is lent again. Canceled
// closes it, since it may be in the middle of an exchange. Failure and Unreachable
// also count against the member and retire its other connections, which are
// likely to be broken too. A second call does nothing.
func (c *Conn[T, C]) Done(o upstream.Outcome) {
	if c.returned.Swap(true) {
		return
	}
	conns := c.pool.conns.current() // first, so that a connection from before a change of the limit is closed
	switch o {
	case upstream.Success, upstream.Busy:
		c.resource.Release()
	case upstream.Canceled:
		c.resource.Destroy()
	default:
		c.resource.Destroy()
		conns.Reset()
	}
	c.lease.Done(o)
}
