package rotagrpc

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
)

// A client that is new, or wakes from idle, has no group until a call reaches its picker.
// Calls that went into grpc-go before then would have to wait for room there, where waking
// one wakes them all. So only a few go in, and the rest wait outside for the group. That
// holds for every client, because a server's own MaxInFlight is not known before the list.

const (
	// firstCallsInside is how many calls go in. They cost at most 32²/2 extra picks, which is
	// about as much CPU as 10 calls.
	firstCallsInside = 32

	// recheckWait is how often a call outside looks at the client's state. The calls inside may
	// never reach the picker, as when a later interceptor holds them until a call of its own ends.
	recheckWait = 100 * time.Millisecond
)

// firstCalls has an entrance for each client with calls that began before it had a group.
type firstCalls struct {
	mu        sync.Mutex
	entrances map[*grpc.ClientConn]*entrance // guarded by mu
}

type entrance struct {
	inside chan struct{} // has one value for each call that has gone in
	opened chan struct{} // closed once the client has a group
	users  int           // guarded by firstCalls.mu
}

func (f *firstCalls) join(client *grpc.ClientConn) *entrance {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.entrances[client]
	if e == nil {
		e = &entrance{inside: make(chan struct{}, firstCallsInside), opened: make(chan struct{})}
		f.entrances[client] = e
	}
	e.users++
	return e
}

func (f *firstCalls) leave(client *grpc.ClientConn, e *entrance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.users--; e.users == 0 && f.entrances[client] == e {
		delete(f.entrances, client)
	}
}

// open wakes the calls that wait for a client's group.
func (f *firstCalls) open(client *grpc.ClientConn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.entrances[client]; e != nil {
		close(e.opened)
		delete(f.entrances, client)
	}
}

// balancer returns nil if the client has no group.
func (c *call) balancer() *channelBalancer {
	stored, _ := c.settings.balancers.Load(c.client)
	b, _ := stored.(*channelBalancer)
	return b
}

// awaitGroup returns when the client has a group, or the call is to go into grpc-go without
// one. Call leave when grpc-go has returned.
func (c *call) awaitGroup(method string, opts []grpc.CallOption) (leave func()) {
	first := &c.settings.firstCalls
	e := first.join(c.client)
	leave = func() { first.leave(c.client, e) }
	for c.balancer() == nil {
		select {
		case e.inside <- struct{}{}:
			return func() { <-e.inside; first.leave(c.client, e) }
		case <-e.opened:
			return leave
		case <-c.Done():
			return leave
		case <-time.After(recheckWait):
			state := c.client.GetState()
			if !c.waitsIn(state, method, opts) {
				return leave
			}
			if state == connectivity.Idle {
				c.client.Connect()
			}
		}
	}
	return leave
}

// awaitServer waits for as long as grpc-go would hold the call for want of a connection. It
// reports whether it has waited, and a server is now ready.
func (c *call) awaitServer(ctx context.Context, method string, opts []grpc.CallOption) bool {
	for waited := false; ; waited = true {
		state := c.client.GetState()
		// Only a call inside grpc-go wakes an idle client, and keeps it awake.
		if state == connectivity.Idle || !c.waitsIn(state, method, opts) || !c.client.WaitForStateChange(ctx, state) {
			return waited && state == connectivity.Ready
		}
	}
}

// waitsIn reports whether grpc-go holds the call while its client is in that state.
func (c *call) waitsIn(state connectivity.State, method string, opts []grpc.CallOption) bool {
	if state != connectivity.TransientFailure {
		return state == connectivity.Idle || state == connectivity.Connecting
	}
	configured := c.client.GetMethodConfig(method).WaitForReady
	waitForReady := configured != nil && *configured
	for _, opt := range opts {
		if o, ok := opt.(grpc.FailFastCallOption); ok {
			waitForReady = !o.FailFast
		}
	}
	return waitForReady
}
