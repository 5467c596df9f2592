package rotagrpc

import (
	"fmt"
	"regexp"
	"slices"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/resolver"
)

// Under HTTPS_PROXY, grpc-go gives every endpoint the proxy's address and drops its
// attributes, so that all servers look like one. It keeps their order, and the attributes
// of the whole list. Our resolver therefore puts a copy of the list there. The balancer
// works with that copy, and only the connections see the addresses that grpc-go gave.
// Of another resolver's list, only the servers' addresses can be recovered.

type (
	listKey struct{} // for a *[]resolver.Endpoint
	dialKey struct{} // for a *[]resolver.Address
)

func stateOf(endpoints []resolver.Endpoint) resolver.State {
	state := resolver.State{Endpoints: endpoints}
	state.Attributes = state.Attributes.WithValue(listKey{}, &endpoints)
	return state
}

// listedEndpoints returns the endpoints as the resolver gave them.
func listedEndpoints(state resolver.State) []resolver.Endpoint {
	listed, ours := state.Attributes.Value(listKey{}).(*[]resolver.Endpoint)
	ours = ours && len(*listed) == len(state.Endpoints)
	endpoints := make([]resolver.Endpoint, len(state.Endpoints))
	for i, given := range state.Endpoints {
		switch {
		case given.Attributes != nil:
			endpoints[i] = given
			continue
		case ours:
			endpoints[i] = (*listed)[i]
		default:
			endpoints[i] = behindProxy(given)
		}
		endpoints[i].Attributes = endpoints[i].Attributes.WithValue(dialKey{}, &given.Addresses)
	}
	return endpoints
}

// grpc-go keeps a server's own address in an attribute of a private type, which can only be printed.
var connectAddress = regexp.MustCompile(`\bConnectAddr:([^\s}]+)`)

// behindProxy returns an endpoint with the servers' addresses in place of a proxy's.
func behindProxy(given resolver.Endpoint) (endpoint resolver.Endpoint) {
	for _, address := range given.Addresses {
		if address.Attributes != nil {
			if match := connectAddress.FindStringSubmatch(fmt.Sprintf("%+v", *address.Attributes)); match != nil {
				address = resolver.Address{Addr: match[1]}
			}
		}
		if !slices.ContainsFunc(endpoint.Addresses, address.Equal) { // it is repeated for each address of the proxy
			endpoint.Addresses = append(endpoint.Addresses, address)
		}
	}
	return endpoint
}

// A connector keeps the connection to one endpoint.
type connector struct {
	balancer.Balancer
	build func() balancer.Balancer
	last  *place // nil before the first update
}

func (b *channelBalancer) newConnector(conn balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	conn = newChild(conn, b.refreshSoon)
	build := func() balancer.Balancer { return balancer.Get(pickfirst.Name).Build(conn, opts) }
	return &connector{Balancer: build(), build: build}
}

func (c *connector) UpdateClientConnState(state balancer.ClientConnState) error {
	// A new instance must not wait out the backoff of the old one, which reaches 2 minutes.
	now := placeOf(state.ResolverState.Endpoints[0])
	if c.last != nil && c.last.instance != now.instance {
		c.Close()
		c.Balancer = c.build()
	}
	c.last = &now
	if addresses, ok := state.ResolverState.Endpoints[0].Attributes.Value(dialKey{}).(*[]resolver.Address); ok {
		state.ResolverState.Endpoints = []resolver.Endpoint{{Addresses: *addresses}}
	}
	return c.Balancer.UpdateClientConnState(state)
}
