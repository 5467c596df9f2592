package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/internal/address"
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

// SRV gives a member for each address of each SRV record of a name, with that
// record's port, priority and weight. The target is a name such as
// "_http._tcp.example.com", after "https://" or "h2c://" if it is not for HTTP.
// A nil resolver means the system's.
//
// Weight 0 is the smallest share: a hundredth of weight 1.
func SRV(target string, resolver *net.Resolver) Source[*url.URL] {
	if !strings.Contains(target, "://") {
		target = "http://" + target
	}
	return func(ctx context.Context) ([]upstream.Member[*url.URL], error) {
		u, err := parseName(target)
		if err != nil {
			return nil, fmt.Errorf("discovery: %w", err)
		}
		_, records, err := orSystem(resolver).LookupSRV(ctx, "", "", u.Hostname())
		if err != nil {
			return nil, lookupError(err)
		}
		records = slices.DeleteFunc(records, func(r *net.SRV) bool { return r.Target == "." }) // "no such service"
		scale := 1
		if slices.ContainsFunc(records, func(r *net.SRV) bool { return r.Weight == 0 }) {
			scale = 100
		}

		found := make([][]upstream.Member[*url.URL], len(records))
		lookups, ctx := errgroup.WithContext(ctx)
		lookups.SetLimit(16)
		for i, record := range records {
			lookups.Go(func() (err error) {
				found[i], err = lookUp(ctx, resolver, u.Scheme, record.Target, strconv.Itoa(int(record.Port)))
				for j := range found[i] {
					found[i][j].Priority, found[i][j].Weight = int(record.Priority), max(int(record.Weight)*scale, 1)
				}
				if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
					return nil // it went away between the two questions
				}
				return err
			})
		}
		if err := lookups.Wait(); err != nil {
			return nil, lookupError(err)
		}
		return distinct(slices.Concat(found...)), nil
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
	slices.SortFunc(members, func(a, b upstream.Member[*url.URL]) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Weight, a.Weight))
	})
	return slices.CompactFunc(members, func(a, b upstream.Member[*url.URL]) bool { return a.ID == b.ID })
}

func parseName(target string) (*url.URL, error) {
	u, err := address.Parse(target)
	if err == nil && u.Host == "" {
		return nil, fmt.Errorf("%.80q is a socket, which DNS cannot look up", target)
	}
	return u, err
}
