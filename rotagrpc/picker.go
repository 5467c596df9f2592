package rotagrpc

import (
	"errors"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/protocol/orca"
	"github.com/rota/rota/upstream"
)

// A picker chooses among the connections as they were when it was made.
type picker struct {
	balancer    *channelBalancer
	connections connections
	plain       balancer.Picker // round robin, for a call without our interceptor

	anyReady bool
	dialing  bool // a server that takes work is being connected to, however late
	starting bool // that is so, and the client is within its startWait
}

// Pick never blocks. It returns ErrNoSubConnAvailable to make grpc-go wait for the next picker.
func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	c, ok := info.Ctx.Value(callKey{}).(*call)
	if !ok {
		return p.plain.Pick(info)
	}
	if c.unclaimed != nil {
		c.unclaimed.Stop()
	}
	l, err := p.acquire(c, info)
	if err != nil {
		return balancer.PickResult{}, err
	}
	result, err := balancer.PickResult{}, balancer.ErrNoSubConnAvailable // if the group is ahead of this picker
	if id := l.Node().ID(); p.connections.ready(id) {
		result, err = p.connections[id].picker.Pick(info)
	}
	if err != nil {
		giveBack(l)
		return result, err
	}
	if c.stream {
		l.Exempt()
	}
	c.picked.Store(true)
	result.Done = func(done balancer.DoneInfo) { c.finish(l, done) }
	return result, nil
}

func (p *picker) acquire(c *call, info balancer.PickInfo) (lease, error) {
	g, err := p.balancer.groupFor(c)
	switch {
	case errors.Is(err, upstream.ErrClosed):
		return lease{}, balancer.ErrNoSubConnAvailable // the client is going idle, and will make a new balancer
	case err != nil:
		return lease{}, status.Error(codes.Internal, err.Error())
	case !p.anyReady:
		_, err = p.plain.Pick(info) // it knows whether to wait or to fail
		return lease{}, err
	case p.starting && c.stream: // it would stay on the first server to connect
		return lease{}, balancer.ErrNoSubConnAvailable
	}
	key := c.settings.keyOf(info.Ctx, info.FullMethodName)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queued {
		return lease{}, balancer.ErrNoSubConnAvailable
	}
	l, err := c.takeReserved(p)
	if err == nil && l.Node() == nil {
		l, err = c.tryAcquire(g, key)
	}
	if err == nil && p.connections.connecting(l.Node().ID()) {
		l, err = c.awaitConnection(info.Ctx, p, l, key)
	}
	switch {
	case err == nil:
		c.lease = l
		return l, nil
	case errors.Is(err, upstream.ErrShed):
		return l, refused(err)
	case errors.Is(err, upstream.ErrFull):
		c.queueInBackground(info.Ctx, g, key, p.balancer.pickAgain)
		return l, balancer.ErrNoSubConnAvailable
	case errors.Is(err, rota.ErrNoNodes) && p.dialing:
		return l, balancer.ErrNoSubConnAvailable
	default:
		return l, err // after a plain error, a wait-for-ready call goes on waiting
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

// readLoad must come before the lease ends, since the server has counted this call.
func (s *settings) readLoad(l lease, trailer metadata.MD) {
	if s.loads != nil {
		orca.ToLease(s.loads.FromMessages(trailer[orca.MetadataKey]), l)
	}
}

// finish ends an attempt's lease.
func (c *call) finish(l lease, done balancer.DoneInfo) {
	outcome := upstream.Canceled
	defer func() { l.Done(outcome) }() // also if the user's function panics
	c.settings.readLoad(l, done.Trailer)
	switch {
	case !done.BytesSent, !done.BytesReceived && (done.Err == nil || crossedGoAway(done.Err)):
		// The connection went away after the pick, which grpc-go reports as its state,
		// or the call's own credentials failed. The same server may have the call again.
		l.Exempt()
		return
	case done.Err == nil:
		outcome = upstream.Success
		return
	default:
		if outcome = c.settings.Outcome(done.Err); outcome != upstream.Success {
			l.SetError(done.Err)
		} else if !done.BytesReceived {
			// The error is the client's own, so it says nothing for the server either.
			outcome = upstream.Canceled
			l.Exempt()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tried = append(c.tried, l.Node().ID())
}
