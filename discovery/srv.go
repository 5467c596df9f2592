package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/upstream"
)

// SRV gives a member for each address of each SRV record of a name, with that
// record's port and priority. A record's weight is shared among its addresses. The
// target is a name such as "_http._tcp.example.com", after "https://" or "h2c://" if
// it is not for HTTP. A nil resolver means the system's.
//
// Weight 0 is the smallest share: a hundredth of weight 1. A record whose addresses
// cannot be looked up keeps those that it last had. The reading fails only if that
// happens to every record. A malformed record, or one with port 0, is left out.
func SRV(target string, resolver *net.Resolver) Source[*url.URL] {
	if !strings.Contains(target, "://") {
		target = "http://" + target
	}
	return (&srvSource{target: target, resolver: strict(resolver)}).read
}

type srvSource struct {
	target   string
	resolver *net.Resolver

	mu   sync.Mutex              // held for a whole reading
	last map[string][]netip.Addr // by target; guarded by mu
}

const (
	// targetTimeout keeps one silent name server from using up the whole reading's time.
	// A resolver asks again after 5 s, so this leaves 2 s for the answer to a second packet.
	targetTimeout = 7 * time.Second
	// lookupsAtOnce is also how many silent targets it takes to delay the others.
	lookupsAtOnce = 64
)

func (s *srvSource) read(ctx context.Context) ([]upstream.Member[*url.URL], error) {
	u, err := parseName(s.target)
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, records, err := s.resolver.LookupSRV(ctx, "", "", u.Hostname())
	// A target of "." means "no such service".
	records = slices.DeleteFunc(records, func(r *net.SRV) bool { return r.Target == "." || r.Port == 0 })
	if err != nil && len(records) == 0 { // beside a malformed record, the good ones come with an error
		return nil, lookupError(err)
	}

	ips, errs := make([][]netip.Addr, len(records)), make([]error, len(records))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, r := range records {
		lookups.Go(func() error {
			ips[i], errs[i] = s.addressesOf(ctx, r.Target)
			return nil
		})
	}
	_ = lookups.Wait() // each error is in errs
	if len(records) > 0 && !slices.Contains(errs, nil) {
		return nil, lookupError(slices.MinFunc(errs, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) }))
	}
	s.last = map[string][]netip.Addr{}
	found := make([][]upstream.Member[*url.URL], len(records))
	for i, r := range records {
		s.last[r.Target], found[i] = ips[i], membersAt(ips[i], u.Scheme, strconv.Itoa(int(r.Port)))
	}
	return merge(weigh(records, found)), nil
}

// addressesOf returns a target's last addresses with an error. It needs s.mu.
func (s *srvSource) addressesOf(ctx context.Context, target string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, targetTimeout)
	defer cancel()
	ips, err := lookUp(ctx, s.resolver, target, s.last[target])
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return nil, nil // it went away between the two questions
	}
	if err != nil {
		return s.last[target], err
	}
	return ips, nil
}

// maxParts keeps the largest weight, 65535 × 100 × maxParts, within 31 bits.
const maxParts = 300

// weigh shares each record's weight among its addresses (RFC 2782).
func weigh(records []*net.SRV, addresses [][]upstream.Member[*url.URL]) (members []upstream.Member[*url.URL]) {
	scale, parts := 1, 1
	if slices.ContainsFunc(records, func(r *net.SRV) bool { return r.Weight == 0 }) {
		scale = 100
	}
	// The least number of parts that every record's addresses share evenly.
	for parts < maxParts && slices.ContainsFunc(addresses, func(a []upstream.Member[*url.URL]) bool { return parts%max(len(a), 1) != 0 }) {
		parts++
	}
	for i, r := range records {
		for _, m := range addresses[i] {
			m.Priority, m.Weight = int(r.Priority), max(max(int(r.Weight)*scale, 1)*parts/len(addresses[i]), 1)
			members = append(members, m)
		}
	}
	return members
}

// merge gives an address that several records name its best priority, and the sum of
// its weights at that priority.
func merge(members []upstream.Member[*url.URL]) (merged []upstream.Member[*url.URL]) {
	slices.SortFunc(members, func(a, b upstream.Member[*url.URL]) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Priority, b.Priority))
	})
	for _, m := range members {
		switch last := len(merged) - 1; {
		case last < 0 || merged[last].ID != m.ID:
			merged = append(merged, m)
		case merged[last].Priority == m.Priority:
			merged[last].Weight += min(m.Weight, math.MaxInt32-merged[last].Weight)
		}
	}
	return merged
}
