package rotagrpc

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// A picker chooses among the connections that were ready when it was made.
type picker struct {
	balancer *channelBalancer
	ready    map[string]balancer.Picker // by member ID
	plain    balancer.Picker            // round robin, for a client without our dial options
}

// Pick never blocks. It returns ErrNoSubConnAvailable to make grpc-go wait for the next picker.
func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	c, ok := info.Ctx.Value(callKey{}).(*call)
	if !ok {
		return p.plain.Pick(info)
	}
	l, err := p.acquire(c, info)
	if err != nil {
		return balancer.PickResult{}, err
	}
	result, err := balancer.PickResult{}, balancer.ErrNoSubConnAvailable // if the group is ahead of this picker
	if child := p.ready[l.Node().ID()]; child != nil {
		result, err = child.Pick(info)
	}
	if err != nil {
		l.Exempt()
		l.Done(upstream.Canceled)
		return result, err
	}
	if c.stream {
		l.Exempt()
	}
	result.Done = func(done balancer.DoneInfo) {
		defer p.balancer.wakeBlocked()
		c.finish(l, done)
	}
	return result, nil
}

func (p *picker) acquire(c *call, info balancer.PickInfo) (lease, error) {
	b := p.balancer
	g, err := b.groupFor(c.settings)
	if errors.Is(err, upstream.ErrClosed) {
		return lease{}, balancer.ErrNoSubConnAvailable // the client is going idle, and will make a new balancer
	} else if err != nil {
		return lease{}, status.Error(codes.Internal, err.Error())
	}
	key := rota.NoKey
	if c.settings.Key != nil {
		key = c.settings.Key(info.Ctx, info.FullMethodName)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l, err := c.tryAcquire(g, key)
	if errors.Is(err, upstream.ErrFull) {
		b.blocked.Store(true)
		l, err = c.tryAcquire(g, key) // a lease may have ended before the flag was set
	}
	switch {
	case err == nil:
		if c.lease = l; c.dequeue != nil {
			c.dequeue()
			c.dequeue = nil
		}
		return l, nil
	case errors.Is(err, upstream.ErrFull):
		return l, c.enqueue(info.Ctx, b)
	default:
		b.blocked.Store(true)
		return l, b.explain(err) // a plain error, so a wait-for-ready call goes on waiting
	}
}

// tryAcquire prefers an untried member. With none, the user's retry policy must still
// work, so it takes any. It needs c.mu.
func (c *call) tryAcquire(g *group, key rota.Key) (lease, error) {
	if len(c.tried) > 0 {
		if l, err := g.TryAcquireOther(key, c.tried); !errors.Is(err, rota.ErrNoNodes) {
			return l, err
		}
	}
	return g.TryAcquire(key)
}

// enqueue counts a waiting call once, until it gets a lease or ends. It needs c.mu.
func (c *call) enqueue(ctx context.Context, b *channelBalancer) error {
	limit := c.settings.Group.MaxQueue
	if c.dequeue != nil || limit == 0 {
		return balancer.ErrNoSubConnAvailable
	}
	leave := sync.OnceFunc(func() { b.queued.Add(-1) })
	if b.queued.Add(1) > int64(limit) {
		leave()
		return status.Error(codes.ResourceExhausted, upstream.ErrFull.Error())
	}
	c.dequeue = leave
	context.AfterFunc(ctx, leave)
	return balancer.ErrNoSubConnAvailable
}

// finish ends an attempt's lease.
func (c *call) finish(l lease, done balancer.DoneInfo) {
	outcome := upstream.Canceled
	defer func() { l.Done(outcome) }() // also if the user's function panics
	switch {
	case done.BytesSent && done.Err == nil:
		outcome = upstream.Success
		return
	case done.BytesSent:
		if outcome = c.settings.Outcome(done.Err); !done.BytesReceived && outcome == upstream.Success {
			// The error is the client's own, so it says nothing for the server either.
			outcome = upstream.Canceled
			l.Exempt()
		}
	default:
		// The connection went away after the pick, which grpc-go reports as its state,
		// or the call's own credentials failed.
		l.Exempt()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tried = append(c.tried, l.Node().ID())
}
