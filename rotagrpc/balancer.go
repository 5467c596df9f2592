package rotagrpc

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream"
)

type builder struct{}

func (builder) Name() string { return Name }

func (builder) Build(conn balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	b := &channelBalancer{ClientConn: conn, warnings: map[string]string{}}
	b.Balancer = endpointsharding.NewBalancer(b, opts, b.newConnector, endpointsharding.Options{})
	return b
}

// A channelBalancer stands between one client and grpc-go's own code that keeps a
// connection to each endpoint. It lasts until the client is closed or goes idle.
type channelBalancer struct {
	balancer.ClientConn // the client
	balancer.Balancer   // the connections

	group atomic.Pointer[group] // nil until the first call brings the settings; written under mu

	mu          sync.Mutex // guards the rest
	settings    *settings
	client      *grpc.ClientConn
	members     []upstream.Member[resolver.Endpoint]
	newMembers  bool           // the group has not been given them yet
	repeated    bool           // they are an earlier list, given again
	children    balancer.State // from endpointsharding; see readChildren
	relisting   bool           // endpointsharding is taking a new list, and a refresh will follow
	refreshDue  bool           // refreshSoon has set the timer
	quietUntil  time.Time      // refreshSoon does not refresh before this
	connections connections
	state       balancer.State    // what the client was given
	startEnd    time.Time         // startWait after the first connection was ready
	timer       *time.Timer       // for the next refresh, or nil
	warnings    map[string]string // the cause that was logged with each message, while it lasts
	listError   error             // why the members may be out of date, or nil
	closed      bool
}

func (b *channelBalancer) UpdateClientConnState(state balancer.ClientConnState) error {
	list := state.ResolverState
	members := membersOf(listedEndpoints(list))
	list.Endpoints = nil
	for _, m := range members {
		// Connections to a server that is starting would fail, and their backoff would delay its first calls.
		if !m.NotReady {
			list.Endpoints = append(list.Endpoints, m.Value)
		}
	}
	b.mu.Lock()
	b.members, b.newMembers, b.repeated = members, true, list.Attributes.Value(repeatedKey{}) != nil
	b.relisting = true
	b.setListError(stalenessOf(list))
	b.mu.Unlock()
	// The connections would refuse our BalancerConfig.
	return b.Balancer.UpdateClientConnState(balancer.ClientConnState{ResolverState: pickfirst.EnableHealthListener(list)})
}

// ResolverError is not passed on to the connections, where it would hide why they fail.
func (b *channelBalancer) ResolverError(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.setListError(err)
}

// setListError needs b.mu.
func (b *channelBalancer) setListError(err error) {
	b.listError = err
	if g := b.group.Load(); g != nil && !b.closed {
		b.showListError(g)
	}
}

// showListError needs b.mu.
func (b *channelBalancer) showListError(g *group) {
	g.SetListError(b.listError)
	b.warn("keeping the last good list of servers", b.listError)
}

// UpdateState is called after any change to the endpoints.
func (b *channelBalancer) UpdateState(children balancer.State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.children, b.relisting = children, false
	b.refresh()
}

// quietPerServer, times the number of servers, is the least time from one refresh to the next
// that refreshSoon makes. A refresh takes about 2 µs for each server, so refreshes use at most
// a tenth of a core. With 1,000 servers, a change is seen at most 20 ms late.
const quietPerServer = 20 * time.Microsecond

// refreshSoon is called after any change to a connection, or to the state of a member.
func (b *channelBalancer) refreshSoon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed, b.relisting, b.refreshDue:
	case time.Now().Before(b.quietUntil):
		b.refreshDue = true
		b.refreshAt(b.quietUntil)
	default:
		b.refresh()
	}
}

// refresh brings the group up to date, and then gives the client a new picker. It needs b.mu.
func (b *channelBalancer) refresh() {
	if b.closed || b.relisting {
		return
	}
	states, all := readChildren(b.children)
	now, anyReady := time.Now(), all.ConnectivityState == connectivity.Ready
	if anyReady && b.startEnd.IsZero() {
		b.startEnd = now.Add(startWait)
	}
	var due time.Time
	b.connections, due = b.connections.next(states, anyReady, now)
	p := &picker{balancer: b, connections: b.connections, plain: all.Picker, anyReady: anyReady}
	for _, m := range b.members {
		if child, ok := states[m.ID]; ok && !m.Draining {
			p.dialing = p.dialing || child.ConnectivityState == connectivity.Connecting || child.ConnectivityState == connectivity.Idle
		}
	}
	if p.starting = p.dialing && now.Before(b.startEnd); p.starting {
		due = b.startEnd // which is before any connection is late
	}
	b.refreshAt(due)
	if g := b.group.Load(); g != nil {
		b.updateGroup(g)
	}
	b.state = balancer.State{ConnectivityState: all.ConnectivityState, Picker: p}
	b.ClientConn.UpdateState(b.state)
	b.refreshDue, b.quietUntil = false, time.Now().Add(time.Duration(len(states))*quietPerServer)
}

// refreshAt replaces the timer. The zero time means never. It needs b.mu.
func (b *channelBalancer) refreshAt(due time.Time) {
	if b.timer != nil {
		b.timer.Stop()
	}
	if !due.IsZero() {
		b.timer = time.AfterFunc(time.Until(due), func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.refresh()
		})
	}
}

// updateGroup needs b.mu.
func (b *channelBalancer) updateGroup(g *group) {
	if b.newMembers { // an update resets the list's age
		b.newMembers = false
		b.updateMembers(g)
	}
	for id, c := range b.connections {
		g.SetConnection(id, c.err)
	}
}

// updateMembers needs b.mu. The old list cannot keep serving after a refusal, because its
// connections have gone. So the new one serves without what the group refused.
func (b *channelBalancer) updateMembers(g *group) {
	if slices.ContainsFunc(b.members, func(m upstream.Member[resolver.Endpoint]) bool { return m.MaxInFlight > 0 }) {
		b.settings.memberLimits.Store(true)
	}
	err := b.offerMembers(g)
	if errors.Is(err, upstream.ErrClosed) {
		return
	}
	if b.warn("giving every server the same weight", err); err == nil {
		return
	}
	for i, m := range b.members {
		b.members[i].Weight, b.members[i].Priority, b.members[i].MaxInFlight = 1, max(m.Priority, 0), max(m.MaxInFlight, 0)
	}
	b.warn("the list of servers is refused", b.offerMembers(g))
}

// offerMembers leaves the age of a repeated list as it is, if the group has that list. It needs b.mu.
func (b *channelBalancer) offerMembers(g *group) error {
	if b.repeated && reflect.DeepEqual(g.Members(), b.members) {
		return nil
	}
	return g.Update(b.members)
}

// warn logs a message's cause if that is news. Nil ends the cause. It needs b.mu, and the
// settings that the first call brings.
func (b *channelBalancer) warn(message string, cause error) {
	switch {
	case cause == nil:
		delete(b.warnings, message)
	case b.warnings[message] != cause.Error():
		b.warnings[message] = cause.Error()
		b.settings.Logger.Warn(message, "target", redact.URL(b.client.Target()), "error", redact.Error(cause))
	}
}

var errTwoClients = errors.New("rotagrpc: one Balancer's options were given to two clients; make one for each")

// groupFor returns the group, which the first call makes or brings.
func (b *channelBalancer) groupFor(c *call) (g *group, err error) {
	if g = b.group.Load(); g != nil {
		return g, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s := c.settings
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
	b.settings, b.client = s, c.client
	b.updateGroup(g)
	b.showListError(g)
	b.group.Store(g)
	s.balancers.Store(c.client, b)
	s.firstCalls.open(c.client)
	return g, nil
}

// pickAgain wakes the calls that wait inside grpc-go, which picks again only when it
// is given a picker.
func (b *channelBalancer) pickAgain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed && b.state.Picker != nil {
		b.ClientConn.UpdateState(b.state)
	}
}

// connectError returns why no server can be connected to, or nil if one may be.
func (b *channelBalancer) connectError() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state.ConnectivityState == connectivity.TransientFailure {
		_, err = b.state.Picker.(*picker).plain.Pick(balancer.PickInfo{})
	}
	return err
}

// eventWait is how long closing a client waits for OnEvent, which may itself be closing the
// client. It is far more than a callback needs to log its last events.
const eventWait = 100 * time.Millisecond

func (b *channelBalancer) Close() {
	b.Balancer.Close()
	b.mu.Lock()
	b.closed = true
	b.refreshAt(time.Time{})
	g, s := b.group.Load(), b.settings
	b.mu.Unlock()
	if g == nil {
		return
	}
	s.balancers.CompareAndDelete(b.client, b)
	idle := b.client.GetState() != connectivity.Shutdown
	if g != s.shared {
		// The group's Close waits for OnEvent, and OnEvent may be waiting until this returns.
		closed := make(chan struct{})
		go func() { _ = g.Close(); close(closed) }()
		if !idle { // or else calls would wait too
			pause.Until(context.Background(), eventWait, closed)
		}
		return
	}
	// An idle client's servers have not gone, and to remove them would end their drains.
	if !idle {
		_ = g.Update(nil) // its owner may have closed it already
	}
	g.SetListError(nil) // the resolver has stopped too, so nothing else would end it
	s.user.Store(nil)
}
