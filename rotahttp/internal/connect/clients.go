package connect

import (
	"context"
	"net"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/internal/protocol/pernode"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/rotahttp/internal/wire/nethttp"
	"github.com/rota/rota/upstream"
)

// Clients keeps a wire client for each member.
type Clients struct {
	source atomic.Pointer[source]
	latest atomic.Pointer[Config] // for its Dial, which may be newer than the source's
	shared wire.Shared
	byNode pernode.Map[*url.URL, *memberClient]
}

// A source makes clients with one set of settings. It is immutable.
type source struct {
	via       *Connector // nil before Configure
	newClient func(*url.URL) (wire.Client, error)
}

// A memberClient is the client for a member's latest URL and settings. An update may give the
// member another URL and keep its ID.
type memberClient struct {
	current atomic.Pointer[clientFor] // written under mu
	mu      sync.Mutex
	closed  bool // guarded by mu
}

type clientFor struct {
	wire.Client
	source             *source
	scheme, host, path string
}

func (c *clientFor) serves(u *url.URL, from *source) bool {
	return c != nil && c.source == from && u != nil && c.host == u.Host && c.scheme == u.Scheme && c.path == u.Path
}

// NewClients returns an empty set. It calls newClient when a member's URL is first used,
// until Configure replaces that.
func NewClients(newClient func(*url.URL) (wire.Client, error)) *Clients {
	s := new(Clients)
	s.source.Store(&source{newClient: newClient})
	s.shared.MaxOpen, s.shared.Clients = exhausted.HalfOfFiles(), s.all
	s.byNode.Open = func(*upstream.Node[*url.URL]) *memberClient { return new(memberClient) }
	s.byNode.Close = (*memberClient).close
	return s
}

// Configure sets how connections are made from now on. If the present ones do not meet the new
// settings, each closes when it has no request. Calls must not overlap.
//
// Idle connections give way to new ones at half of the limit on open files.
func (s *Clients) Configure(cfg Config) {
	if old := s.latest.Swap(new(cfg)); old != nil && old.keepsConnections(cfg) {
		return
	}
	cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		return s.latest.Load().Dial(ctx, network, address)
	}
	via := New(cfg)
	via.shared = &s.shared
	next := &source{via, via.NewClient}
	s.source.Store(next)
	for m := range s.byNode.All() {
		m.closeUnlessFrom(next)
	}
}

// Check is [Connector.Check] under the present settings. It needs Configure.
func (s *Clients) Check(backend *url.URL) error { return s.source.Load().via.Check(backend) }

// For returns the client for a lease, or an error if its URL is not valid.
func (s *Clients) For(l upstream.Lease[*url.URL]) (wire.Client, error) {
	m, u := s.byNode.Get(l.Node()), l.Value()
	if c := m.current.Load(); c.serves(u, s.source.Load()) {
		return c.Client, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if old, from := m.current.Load(), s.source.Load(); !old.serves(u, from) {
		client, err := from.newClient(u)
		if err != nil {
			return nil, err
		}
		m.current.Store(&clientFor{client, from, u.Scheme, u.Host, u.Path})
		if old != nil {
			old.Close()
		}
	}
	c := m.current.Load()
	if m.closed {
		c.Close()
	}
	return c.Client, nil
}

func (m *memberClient) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	if c := m.current.Load(); c != nil {
		c.Close()
	}
}

func (m *memberClient) closeUnlessFrom(from *source) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.current.Load(); c != nil && c.source != from {
		c.Close()
	}
}

func (s *Clients) all(yield func(wire.Client) bool) {
	for m := range s.byNode.All() {
		if c := m.current.Load(); c != nil && !yield(c.Client) {
			return
		}
	}
}

// CloseIdle closes the connections that have no request.
func (s *Clients) CloseIdle() {
	if cfg := s.latest.Load(); cfg != nil && cfg.Base != nil { // it owns the connections
		nethttp.Base{RoundTripper: cfg.Base}.CloseIdle()
		return
	}
	for client := range s.all {
		client.CloseIdle()
	}
}

// Wait returns once every client is closed. Close the group first.
func (s *Clients) Wait() { s.byNode.Wait() }
