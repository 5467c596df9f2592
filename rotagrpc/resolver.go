package rotagrpc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/experimental/balancer/weight"
	"google.golang.org/grpc/resolver"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/internal/base/reread"
	"github.com/rota/rota/internal/base/trouble"
	"github.com/rota/rota/upstream"
)

// Resolver returns a resolver over rota's discovery, for grpc.WithResolvers. The
// client's target is then "rota:///NAME", where NAME is the authority to send and the
// name for TLS. Only the host and port of each member's URL are used. They are also its
// ID, unless it has an Instance and an ID other than its URL, as a pod that is known by name does.
//
// grpc-go's own DNS resolver does not look again while its connections are healthy,
// so it misses new servers. Use discovery.Poll over discovery.DNS in its place.
//
// If the feed fails or is silent when a client wakes from idle, the last list serves, and
// the group's ListStats show it as stale.
//
// When a connection ends or fails, a polled list is read again, at most once a second. A server
// that is listed as NotReady has no connection, and keeps its drain.
func Resolver(feed discovery.Feed[*url.URL]) resolver.Builder { return &feedBuilder{feed: feed} }

// Endpoint returns a member as an endpoint, for a resolver of your own. It carries the
// member's fields except its ID. Its address is the member's value.
func Endpoint(m upstream.Member[string]) resolver.Endpoint { return endpointOf(m, "") }

func endpointOf(m upstream.Member[string], id string) resolver.Endpoint {
	endpoint := resolver.Endpoint{Addresses: []resolver.Address{{Addr: m.Value}}}
	endpoint.Attributes = endpoint.Attributes.WithValue(placeKey{}, place{m.Priority, m.Zone, m.Draining, m.MaxInFlight, m.Instance, m.NotReady, m.Name, id})
	return weight.Set(endpoint, weight.EndpointInfo{Weight: uint32(min(max(m.Weight, 1), math.MaxInt32))})
}

// A place is the fields of a member that grpc-go has no attribute for.
type place struct {
	priority    int
	zone        string
	draining    bool
	maxInFlight int
	instance    string
	notReady    bool
	name        string
	id          string // "" if the server is known by its addresses
}

type placeKey struct{}

func placeOf(endpoint resolver.Endpoint) place {
	p, _ := endpoint.Attributes.Value(placeKey{}).(place)
	return p
}

type feedBuilder struct {
	feed discovery.Feed[*url.URL]
	last atomic.Pointer[resolver.State] // outlasts a resolver, which grpc-go closes while its client is idle
}

func (*feedBuilder) Scheme() string { return Name }

func (b *feedBuilder) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, cancel := context.WithCancel(context.Background())
	ctx, ask := reread.With(ctx)
	r := &feedResolver{feedBuilder: b, conn: conn, stop: cancel, wanted: make(chan struct{}, 1), behind: errNoNewList}
	r.running.Go(func() { r.run(trouble.WithListener(ctx, r.setTrouble)) })
	r.running.Go(func() { r.passOnRequests(ctx, ask) })
	r.running.Go(func() {
		if pause.For(ctx, freshWait) {
			r.useLastList()
		}
	})
	return r, nil
}

type feedResolver struct {
	*feedBuilder
	conn    resolver.ClientConn
	wanted  chan struct{} // grpc-go wants a new reading
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex // held while the client is given a list, so that an old one cannot overtake
	listed  bool       // it has been given one
	behind  error      // why the last list may be out of date, until the feed sends another
	trouble error      // what the feed is waiting out, or nil
}

const (
	// restartWait is the most time before a failed feed starts again. The least is half of that.
	restartWait = 2 * time.Second
	// rereadWait is the least time between early readings. grpc-go asks for one whenever a
	// connection ends or fails.
	rereadWait = time.Second
	// freshWait is how long a client that wakes waits for a new list. The last one is not
	// used at once, since its addresses may be other servers' by now. A working feed
	// answers in a few round trips.
	freshWait = 500 * time.Millisecond
)

var (
	errNoList    = errors.New("rotagrpc: the feed ended without a list of servers")
	errNoNewList = errors.New("rotagrpc: the feed has sent no list since the client woke from idle")
)

func (r *feedResolver) run(ctx context.Context) {
	backoff := pause.Backoff{First: restartWait, Longest: restartWait}
	for {
		err := redact.Error(r.feed(ctx, r.publish))
		if ctx.Err() != nil {
			return
		}
		r.feedEnded(err)
		if listed := r.useLastList(); err == nil { // it has no more to say
			if !listed {
				r.conn.ReportError(errNoList)
			}
			return
		}
		r.conn.ReportError(err) // calls fail with it only if there is no earlier list
		if !backoff.Wait(ctx) {
			return
		}
	}
}

// feedEnded drops the feed's trouble, which its next run knows nothing of and would never end.
func (r *feedResolver) feedEnded(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.behind, r.trouble = cmp.Or(err, r.trouble, r.behind), nil
}

// useLastList gives the client an earlier resolver's list, unless it has one. It reports
// whether it has one now.
func (r *feedResolver) useLastList() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last.Load() != nil && !r.listed {
		r.giveAgain()
	}
	return r.listed
}

// giveAgain gives the client the last list. It needs r.mu.
func (r *feedResolver) giveAgain() {
	state := *r.last.Load()
	state.Attributes = state.Attributes.WithValue(repeatedKey{}, true)
	r.give(state)
}

// repeatedKey marks a list that the feed has not just sent.
type repeatedKey struct{}

// give needs r.mu.
func (r *feedResolver) give(state resolver.State) {
	r.listed = true
	if why := cmp.Or(r.trouble, r.behind); why != nil {
		state.Attributes = state.Attributes.WithValue(staleKey{}, why.Error())
	}
	_ = r.conn.UpdateState(state) // it complains of an empty list, but takes it
}

// A list carries the reason why it may be out of date, as a string. A separate error would
// not do: each list of a Split with one failing feed would end the staleness for a moment.
type staleKey struct{}

func stalenessOf(state resolver.State) error {
	if why, stale := state.Attributes.Value(staleKey{}).(string); stale {
		return errors.New(why)
	}
	return nil
}

func (r *feedResolver) setTrouble(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was := r.trouble
	switch r.trouble = err; {
	case err != nil && r.listed:
		r.conn.ReportError(err)
	case err != nil: // to report it would fail the calls that wait for the first list
		slog.Warn(trouble.Message, "error", err)
	case was != nil && r.listed:
		r.giveAgain()
	}
}

func (r *feedResolver) passOnRequests(ctx context.Context, ask func()) {
	for {
		select {
		case <-r.wanted:
			ask()
			pause.For(ctx, rereadWait)
		case <-ctx.Done():
			return
		}
	}
}

func (r *feedResolver) publish(members []upstream.Member[*url.URL]) error {
	var endpoints []resolver.Endpoint
	for _, m := range members {
		if m.Value == nil {
			continue
		}
		address := m.Value.Host
		if m.Value.Scheme == "unix" {
			address = m.Value.String()
		}
		var id string
		if m.Instance != "" && m.ID != m.Value.String() { // the keys of any other member must stay with its address
			id = m.ID
		}
		endpoints = append(endpoints, endpointOf(upstream.Member[string]{
			Value: address, Weight: m.Weight, Priority: m.Priority, Zone: m.Zone, Draining: m.Draining, MaxInFlight: m.MaxInFlight,
			Instance: m.Instance, NotReady: m.NotReady, Name: m.Name,
		}, id))
	}
	state := stateOf(endpoints)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last.Store(&state)
	r.behind = nil
	if r.trouble != nil && !r.listed { // a Split begins with the old list of a feed that is in trouble
		r.giveAgain()
	} else {
		r.give(state)
	}
	return nil
}

func (r *feedResolver) ResolveNow(resolver.ResolveNowOptions) { pause.Wake(r.wanted) }

func (r *feedResolver) Close() {
	r.stop()
	r.running.Wait()
}
