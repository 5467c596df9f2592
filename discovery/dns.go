package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/rota/rota/internal/protocol/address"
	"github.com/rota/rota/upstream"
)

// DNS gives a member for each A and AAAA record of a name, as for a headless
// Kubernetes service. The target is "name:port", or a URL with the scheme http,
// https or h2c. A nil resolver means the system's.
//
// Members are known by IP address, so TLS to them needs a ServerName.
func DNS(target string, resolver *net.Resolver) Source[*url.URL] {
	return func(ctx context.Context) ([]upstream.Member[*url.URL], error) {
		u, err := parseName(target)
		if err != nil {
			return nil, fmt.Errorf("discovery: %w", err)
		}
		members, err := lookUp(ctx, resolver, u.Scheme, u.Hostname(), u.Port())
		if err != nil {
			return nil, lookupError(err)
		}
		return distinct(members), nil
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

// orSystem asks for strict errors, or a lost A answer beside a good AAAA one would
// pass for a shorter list.
func orSystem(resolver *net.Resolver) *net.Resolver {
	return cmp.Or(resolver, &net.Resolver{StrictErrors: true})
}

func lookUp(ctx context.Context, resolver *net.Resolver, scheme, host, port string) ([]upstream.Member[*url.URL], error) {
	ips, err := orSystem(resolver).LookupNetIP(ctx, "ip", host)
	members := make([]upstream.Member[*url.URL], len(ips))
	for i, ip := range ips {
		members[i] = address.Member(&url.URL{Scheme: scheme, Host: net.JoinHostPort(ip.Unmap().String(), port)})
	}
	return members, err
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
