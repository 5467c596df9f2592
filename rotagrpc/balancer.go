package rotagrpc

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/experimental/balancer/weight"
	"google.golang.org/grpc/resolver"

	"github.com/rota/rota/upstream"
)

type builder struct{}

func (builder) Name() string { return Name }

func (builder) Build(conn balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	b := &channelBalancer{ClientConn: conn}
	b.Balancer = endpointsharding.NewBalancer(b, opts, balancer.Get(pickfirst.Name).Build, endpointsharding.Options{})
	return b
}

// A channelBalancer stands between one client and grpc-go's own code that keeps a
// connection to each endpoint. It lasts until the client is closed or goes idle.
type channelBalancer struct {
	balancer.ClientConn // the client
	balancer.Balancer   // the connections

	group   atomic.Pointer[group] // nil until the first call brings the settings; written under mu
	blocked atomic.Bool           // a call has found every member full
	queued  atomic.Int64          // how many such calls wait

	mu       sync.Mutex // guards the rest
	settings *settings
	members  []upstream.Member[resolver.Endpoint]
	refusal  error // of members, by the group
	state    balancer.State
	closed   bool
}

func (b *channelBalancer) UpdateClientConnState(state balancer.ClientConnState) error {
	// The connections would refuse our BalancerConfig.
	return b.Balancer.UpdateClientConnState(balancer.ClientConnState{ResolverState: pickfirst.EnableHealthListener(state.ResolverState)})
}

// UpdateState is called after any change to the endpoints or their connections.
func (b *channelBalancer) UpdateState(state balancer.State) {
	p := &picker{balancer: b, ready: map[string]balancer.Picker{}, plain: state.Picker}
	var members []upstream.Member[resolver.Endpoint]
	for _, child := range endpointsharding.ChildStatesFromPicker(state.Picker) {
		m := memberOf(child.Endpoint)
		if child.State.ConnectivityState == connectivity.Ready {
			p.ready[m.ID] = child.State.Picker
		} else {
			m.Draining = true // which keeps its history
		}
		members = append(members, m)
	}
	if len(p.ready) > 0 { // otherwise their own picker knows whether to wait or to fail
		state.Picker = p
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.members, b.state = members, state
	if g := b.group.Load(); g != nil {
		b.refusal = g.Update(members)
	}
	b.ClientConn.UpdateState(state)
}

func memberOf(endpoint resolver.Endpoint) upstream.Member[resolver.Endpoint] {
	addresses := make([]string, len(endpoint.Addresses))
	for i, address := range endpoint.Addresses {
		addresses[i] = address.Addr
	}
	slices.Sort(addresses)
	place := placeOf(endpoint)
	return upstream.Member[resolver.Endpoint]{
		ID: strings.Join(addresses, ","), Value: endpoint, Weight: int(min(weight.FromEndpoint(endpoint).Weight, math.MaxInt32)),
		Priority: place.priority, Zone: place.zone, Draining: place.draining,
	}
}

var errTwoClients = errors.New("rotagrpc: one Balancer's options were given to two clients; make one for each")

// groupFor returns the group, which the first call makes or brings.
func (b *channelBalancer) groupFor(s *settings) (g *group, err error) {
	if g = b.group.Load(); g != nil {
		return g, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch g = b.group.Load(); {
	case g != nil:
		return g, nil
	case b.closed:
		return nil, upstream.ErrClosed
	case s.err != nil:
		return nil, s.err
	case s.shared == nil:
		user := new(atomic.Pointer[channelBalancer])
		user.Store(b)
		if g, err = s.newGroup(user); err != nil {
			return nil, err
		}
	case s.user.CompareAndSwap(nil, b):
		g = s.shared
	default:
		return nil, errTwoClients
	}
	b.settings, b.refusal = s, g.Update(b.members)
	b.group.Store(g)
	return g, nil
}

// wakeBlocked is called when there may be room. grpc-go lets a waiting call pick
// again only when it is given a picker.
func (b *channelBalancer) wakeBlocked() {
	if b.blocked.Load() && b.blocked.Swap(false) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.closed {
			b.ClientConn.UpdateState(b.state)
		}
	}
}

// explain adds why the group has refused the endpoints, if it has.
func (b *channelBalancer) explain(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Join(err, b.refusal)
}

func (b *channelBalancer) Close() {
	b.Balancer.Close()
	b.mu.Lock()
	b.closed = true
	g, s := b.group.Load(), b.settings
	b.mu.Unlock()
	switch {
	case g == nil:
	case g == s.shared:
		_ = g.Update(nil) // its owner may have closed it already
		s.user.Store(nil)
	default:
		_ = g.Close()
	}
}
