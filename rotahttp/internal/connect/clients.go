package connect

import (
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/protocol/pernode"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/rotahttp/internal/wire/nethttp"
	"github.com/rota/rota/upstream"
)

// Clients keeps a wire client for each member.
type Clients struct {
	base      http.RoundTripper // the owner of the connections, if that is not the clients
	newClient func(*url.URL) (wire.Client, error)
	byNode    pernode.Map[*url.URL, *memberClient]
}

// A memberClient is the client for a member's latest URL. An update may give the
// member another URL and keep its ID.
type memberClient struct {
	current atomic.Pointer[clientFor] // written under mu
	mu      sync.Mutex
	closed  bool // guarded by mu
}

type clientFor struct {
	wire.Client
	scheme, host, path string
}

func (c *clientFor) serves(u *url.URL) bool {
	return c != nil && u != nil && c.host == u.Host && c.scheme == u.Scheme && c.path == u.Path
}

// NewClients returns an empty set. It calls newClient when a member's URL is first used.
func NewClients(newClient func(*url.URL) (wire.Client, error)) *Clients {
	s := &Clients{newClient: newClient}
	s.byNode.Open = func(*upstream.Node[*url.URL]) *memberClient { return new(memberClient) }
	s.byNode.Close = (*memberClient).close
	return s
}

// For returns the client for a lease, or an error if its URL is not valid.
func (s *Clients) For(l upstream.Lease[*url.URL]) (wire.Client, error) {
	m, u := s.byNode.Get(l.Node()), l.Value()
	if c := m.current.Load(); c.serves(u) {
		return c.Client, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.current.Load(); !old.serves(u) {
		client, err := s.newClient(u)
		if err != nil {
			return nil, err
		}
		m.current.Store(&clientFor{client, u.Scheme, u.Host, u.Path})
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

func (s *Clients) all(yield func(wire.Client) bool) {
	for m := range s.byNode.All() {
		if c := m.current.Load(); c != nil && !yield(c.Client) {
			return
		}
	}
}

// CloseIdle closes the connections that have no request.
func (s *Clients) CloseIdle() {
	if s.base != nil {
		nethttp.Base{RoundTripper: s.base}.CloseIdle()
		return
	}
	for client := range s.all {
		client.CloseIdle()
	}
}

// Wait returns once every client is closed. Close the group first.
func (s *Clients) Wait() { s.byNode.Wait() }
