package rotagrpc

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// Under MaxInFlight, calls wait in the group's own queue. The queue gives a call a
// lease, which is reserved for the call's next pick.

// refused takes ErrFull or ErrShed.
func refused(why error) error { return status.Error(codes.ResourceExhausted, why.Error()) }

// awaitRoom waits before grpc-go has the call. Inside grpc-go, waking one waiting
// call wakes them all, which under overload would halve the throughput.
// first says that the call began before its client had a group.
func (c *call) awaitRoom(method string, opts []grpc.CallOption, first bool) error {
	if c.settings.Group.MaxInFlight == 0 && !c.settings.memberLimits.Load() {
		return nil
	}
	b := c.balancer()
	if b == nil {
		return nil
	}
	ctx, cancel := c.withMethodTimeout(method)
	began, key := time.Now(), c.settings.keyOf(c.Context, method)
	if first { // the older calls inside grpc-go cannot join the queue before a server is ready
		c.awaitServer(ctx, method, opts)
	}
	var err error
	for again := true; again; again = errors.Is(err, rota.ErrNoNodes) && c.awaitServer(ctx, method, opts) {
		c.reserved, err = b.group.Load().Acquire(ctx, key)
	}
	if err == nil {
		c.unclaimed = time.AfterFunc(claimWithin, c.dropReserved)
	}
	if time.Since(began) < leastWait && ctx.Err() == nil {
		cancel()
	} else {
		c.Context, c.cancel = ctx, cancel
	}
	switch {
	case errors.Is(err, upstream.ErrFull):
		return refused(err)
	case err != nil && c.Err() != nil:
		ended := status.FromContextError(c.Err())
		if cause := b.connectError(); cause != nil {
			return status.Errorf(ended.Code(), "latest balancer error: %v", cause) // as grpc-go words it
		}
		return ended.Err()
	default:
		return nil // the pick deals with a group that has no members
	}
}

// A call loses its place if it has not come to its pick within this time, and asks again there. A later
// interceptor is holding it up, and may be waiting for a call of its own that needs that place.
const claimWithin = 100 * time.Millisecond

// A call that has waited for less than leastWait keeps its context. An interceptor that
// retries it then still gets the whole timeout for each try.
const leastWait = time.Millisecond

// withMethodTimeout applies the service config's timeout, which grpc-go starts only when it has the call.
func (c *call) withMethodTimeout(method string) (context.Context, context.CancelFunc) {
	if timeout := c.client.GetMethodConfig(method).Timeout; timeout != nil && *timeout >= 0 {
		return context.WithTimeout(c.Context, *timeout)
	}
	return c.Context, func() {}
}

// queueInBackground is for a call that finds no room at its pick, which must not block:
// a retry, or one of a client's first calls. ctx ends with the call. It needs c.mu.
func (c *call) queueInBackground(ctx context.Context, g *group, key rota.Key, pickAgain func()) {
	c.queued = true
	go func() {
		l, err := g.Acquire(ctx, key)
		c.mu.Lock()
		if c.queued, c.reserved = false, l; errors.Is(err, upstream.ErrFull) {
			c.refusal = err
		}
		c.mu.Unlock()
		context.AfterFunc(ctx, c.dropReserved)
		if ctx.Err() == nil {
			pickAgain()
		}
	}()
}

// takeReserved returns the zero lease if the call has none that p can use. It needs c.mu.
func (c *call) takeReserved(p *picker) (l lease, err error) {
	if why := c.refusal; why != nil {
		c.refusal = nil // an interceptor may try again
		return l, refused(why)
	}
	l, c.reserved = c.reserved, lease{}
	if n := l.Node(); n != nil && !p.connections.ready(n.ID()) && !p.connections.connecting(n.ID()) {
		giveBack(l)
		return lease{}, nil
	}
	l.Expect() // if it has waited for a connection
	return l, nil
}

// dropReserved gives back a lease that no pick has used.
func (c *call) dropReserved() {
	c.mu.Lock()
	defer c.mu.Unlock()
	giveBack(c.reserved)
	c.reserved = lease{}
}

// giveBack ends a lease on which nothing was sent.
func giveBack(l lease) {
	l.Exempt()
	l.Done(upstream.Canceled)
}
