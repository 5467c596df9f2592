package bench

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/buraksezer/consistent"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/cespare/xxhash/v2"
	"github.com/go-kratos/kratos/v2/registry"
	"github.com/go-kratos/kratos/v2/selector"
	"github.com/vulcand/oxy/v2/roundrobin"
)

// weightOf gives weights from 1 to 4, by the last digit of a host's address.
func weightOf(host string) int { return 1 + int(host[len(host)-len("0:80")])%4 }

func newOxy(b *testing.B, hosts []string) *roundrobin.RoundRobin {
	oxy, err := roundrobin.New(http.NotFoundHandler())
	must(b, err)
	for _, host := range hosts {
		must(b, oxy.UpsertServer(&url.URL{Scheme: "http", Host: host}, roundrobin.Weight(weightOf(host))))
	}
	return oxy
}

type ringMember string

func (m ringMember) String() string { return string(m) }

type xxHasher struct{}

func (xxHasher) Sum64(b []byte) uint64 { return xxhash.Sum64(b) }

// largestRing is where buraksezer/consistent stops being practical to build.
const largestRing = 1000

// The partitions of buraksezer/consistent are what the slots are to Consistent: more spread the
// keys more evenly, and take longer to build.
const defaultPartitions, asManyAsSlots = 271, 1 << 18

// newRing has at least enough partitions to give each node some.
func newRing(hosts []string, partitions int) *consistent.Consistent {
	var members []consistent.Member
	for _, host := range hosts {
		members = append(members, ringMember(host))
	}
	return consistent.New(members, consistent.Config{Hasher: xxHasher{}, PartitionCount: max(partitions, 2*len(hosts)+1)})
}

func kratosNodes(hosts []string) (nodes []selector.Node) {
	for _, host := range hosts {
		nodes = append(nodes, selector.NewNode("http", host, &registry.ServiceInstance{ID: host}))
	}
	return nodes
}

func caddyPool(hosts []string) (pool reverseproxy.UpstreamPool) {
	for _, host := range hosts {
		pool = append(pool, &reverseproxy.Upstream{Host: new(reverseproxy.Host), Dial: host})
	}
	return pool
}

// caddy times a selection policy alone, without the counting that its proxy adds.
func caddy(b *testing.B, impl string, policy reverseproxy.Selector, hosts []string) {
	pool := caddyPool(hosts)
	parallel(b, impl, func(b *testing.B, pb *testing.PB) {
		request := new(http.Request)
		for i := 0; pb.Next(); i++ {
			if request.RequestURI = keys[i%len(keys)]; policy.Select(pool, request, nil) == nil {
				b.Error("Caddy chose nobody")
			}
		}
	})
}
