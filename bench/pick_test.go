package bench

import (
	"fmt"
	"sync/atomic"
	"testing"

	caddycore "github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/cespare/xxhash/v2"
	"github.com/dgryski/go-rendezvous"
	"github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/sd"
	"github.com/go-kit/kit/sd/lb"

	"github.com/rota/rota"
)

var keys, keyBytes = func() (texts [1 << 12]string, bytes [1 << 12][]byte) {
	for i := range texts {
		texts[i] = fmt.Sprint("user-", i*7919)
		bytes[i] = []byte(texts[i])
	}
	return texts, bytes
}()

// picks calls through the interface, as a gateway with a configurable policy does. Inlined,
// the compiler would know the picker and skip that.
//
//go:noinline
func picks(p rota.Picker[string]) func(*testing.B, *testing.PB) {
	return func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := p.Pick(rota.NoKey); err != nil {
				b.Error(err)
			}
		}
	}
}

// endpoints is picks for go-kit, so that both sides pay for a call through an interface.
//
//go:noinline
func endpoints(kit lb.Balancer) func(*testing.B, *testing.PB) {
	return func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := kit.Endpoint(); err != nil {
				b.Error(err)
			}
		}
	}
}

// The floors are pickers too, so that they pay for the same call.
type (
	doNothing struct{}
	onlyCount struct {
		doNothing
		line [32]atomic.Uint64
	}
)

func (doNothing) Update([]string)               {}
func (doNothing) Pick(rota.Key) (string, error) { return "", nil }

func (p *onlyCount) Pick(rota.Key) (string, error) {
	p.line[16].Add(1)
	return "", nil
}

func BenchmarkRoundRobin(b *testing.B) {
	eachSize(b, func(b *testing.B, hosts []string) {
		parallel(b, "peer:go-kit", endpoints(lb.NewRoundRobin(sd.FixedEndpointer(make([]endpoint.Endpoint, len(hosts))))))
		parallel(b, "Atomic", picks(rota.NewAtomic(hosts)))
		parallel(b, "Pow2", picks(rota.NewPow2(hosts)))
		parallel(b, "Mutex", picks(rota.NewMutex(hosts)))
		sharded := rota.NewSharded(hosts)
		parallel(b, "Sharded", picks(sharded))
		parallel(b, "Cursor", func(b *testing.B, pb *testing.PB) {
			for cursor := sharded.Cursor(); pb.Next(); {
				if _, err := cursor.Next(); err != nil {
					b.Error(err)
				}
			}
		})
		caddy(b, "peer:Caddy-round_robin", new(reverseproxy.RoundRobinSelection), hosts)
		parallel(b, "floor:atomic-add", picks(new(onlyCount)))
	})
}

func BenchmarkWeighted(b *testing.B) {
	eachSize(b, func(b *testing.B, hosts []string) {
		oxy := newOxy(b, hosts)
		parallel(b, "peer:oxy", func(b *testing.B, pb *testing.PB) {
			for pb.Next() {
				if _, err := oxy.NextServer(); err != nil {
					b.Error(err)
				}
			}
		})
		parallel(b, "Weighted", picks(rota.NewWeighted(hosts, weightOf)))
		policy := new(reverseproxy.WeightedRoundRobinSelection)
		for _, host := range hosts {
			policy.Weights = append(policy.Weights, weightOf(host))
		}
		must(b, policy.Provision(caddycore.Context{}))
		caddy(b, "peer:Caddy-weighted_round_robin", policy, hosts)
		parallel(b, "floor:atomic-add", picks(new(onlyCount)))
	})
}

func identity(host string) string { return host }

func BenchmarkKeyed(b *testing.B) {
	keyed := func(p rota.Picker[string]) func(*testing.B, *testing.PB) {
		return func(b *testing.B, pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				if _, err := p.Pick(rota.BytesKey(keyBytes[i%len(keys)])); err != nil {
					b.Error(err)
				}
			}
		}
	}
	eachSize(b, func(b *testing.B, hosts []string) {
		if len(hosts) <= largestRing {
			ring := newRing(hosts, defaultPartitions)
			parallel(b, "peer:buraksezer", func(_ *testing.B, pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					ring.LocateKey(keyBytes[i%len(keys)])
				}
			})
		}
		parallel(b, "Consistent", keyed(rota.NewConsistent(hosts, identity, nil)))
		parallel(b, "Rendezvous", keyed(rota.NewRendezvous(hosts, identity, nil)))
		parallel(b, "Rendezvous,-with-weights", keyed(rota.NewRendezvous(hosts, identity, weightOf)))
		parallel(b, "Hash", keyed(rota.NewHash(hosts)))
		table := rendezvous.New(hosts, xxhash.Sum64String)
		parallel(b, "peer:go-rendezvous", func(_ *testing.B, pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				table.Lookup(keys[i%len(keys)])
			}
		})
		caddy(b, "peer:Caddy-uri_hash", new(reverseproxy.URIHashSelection), hosts)
		parallel(b, "floor:hash-the-key", keyed(doNothing{}))
	})
}
