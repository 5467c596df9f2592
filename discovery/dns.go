package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rota/rota/internal/protocol/address"
	"github.com/rota/rota/upstream"
)

// DNS gives a member for each A and AAAA record of a name, as for a headless
// Kubernetes service. The target is "name:port", or a URL with the scheme http,
// https or h2c. A nil resolver means the system's.
//
// With any resolver, a reading fails if only one of the two questions is answered.
// Members are known by IP address, so TLS to them needs a ServerName.
func DNS(target string, resolver *net.Resolver) Source[*url.URL] {
	var last atomic.Pointer[[]netip.Addr]
	last.Store(new([]netip.Addr))
	return func(ctx context.Context) ([]upstream.Member[*url.URL], error) {
		u, err := parseName(target)
		if err != nil {
			return nil, fmt.Errorf("discovery: %w", err)
		}
		ips, err := lookUp(ctx, strict(resolver), u.Hostname(), *last.Load())
		if err != nil {
			return nil, lookupError(err)
		}
		last.Store(&ips)
		return membersAt(ips, u.Scheme, u.Port()), nil
	}
}

// lookupError leaves out the socket's port, which would make each failure look like
// news, and the server, which is the system's even if the resolver dials another.
func lookupError(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		plain := *dns
		plain.Server, plain.Err = "", strings.TrimSpace(dns.Err[strings.LastIndexByte(dns.Err, ':')+1:])
		err = &plain
	}
	return fmt.Errorf("discovery: %w", err)
}

// strict returns a copy of a resolver, or of the system's, with strict errors. Without them
// a lost A answer beside a good AAAA one would pass for a shorter list.
func strict(resolver *net.Resolver) *net.Resolver {
	resolver = cmp.Or(resolver, new(net.Resolver))
	return &net.Resolver{PreferGo: resolver.PreferGo, Dial: resolver.Dial, StrictErrors: true}
}

// lookUp returns all of a host's addresses, given those that it last had.
//
// Strict errors miss a question that is refused, and the C library's resolver ignores them.
// So a family that is missing is asked for alone, which shows its error. For IPv6 that is
// done only if the host had such addresses: most have none, and some servers refuse to say so.
func lookUp(ctx context.Context, resolver *net.Resolver, host string, last []netip.Addr) ([]netip.Addr, error) {
	ips, err := lookUpFamily(ctx, resolver, "ip", host)
	var missing string
	switch {
	case err != nil:
		return nil, err
	case !slices.ContainsFunc(ips, netip.Addr.Is4):
		missing = "ip4"
	case !slices.ContainsFunc(ips, netip.Addr.Is6) && slices.ContainsFunc(last, netip.Addr.Is6):
		missing = "ip6"
	default:
		return ips, nil
	}
	more, err := lookUpFamily(ctx, resolver, missing, host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && !dns.IsNotFound {
		return nil, err
	}
	// An address that is new may be another host's, further down the list of search domains.
	return append(ips, slices.DeleteFunc(more, func(ip netip.Addr) bool { return !slices.Contains(last, ip) })...), nil
}

func lookUpFamily(ctx context.Context, resolver *net.Resolver, family, host string) ([]netip.Addr, error) {
	ips, err := resolver.LookupNetIP(ctx, family, host)
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	return ips, err
}

func membersAt(ips []netip.Addr, scheme, port string) []upstream.Member[*url.URL] {
	members := make([]upstream.Member[*url.URL], len(ips))
	for i, ip := range ips {
		members[i] = address.Member(&url.URL{Scheme: scheme, Host: net.JoinHostPort(ip.String(), port)})
	}
	return distinct(members)
}

// distinct keeps one member for each address, whatever order DNS gave them in.
func distinct(members []upstream.Member[*url.URL]) []upstream.Member[*url.URL] {
	slices.SortFunc(members, func(a, b upstream.Member[*url.URL]) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(members, func(a, b upstream.Member[*url.URL]) bool { return a.ID == b.ID })
}

func parseName(target string) (*url.URL, error) {
	u, err := address.Parse(target)
	if err == nil && u.Host == "" {
		return nil, fmt.Errorf("%.80q is a socket, which DNS cannot look up", target)
	}
	return u, err
}
