package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
	"github.com/go-kratos/kratos/v2/registry"
	"github.com/go-kratos/kratos/v2/selector"
	"github.com/go-kratos/kratos/v2/selector/p2c"
	"github.com/vulcand/oxy/v2/roundrobin"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func must(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkWeighted(b *testing.B) {
	nodes, weights := hosts(16), map[string]int{}
	oxy, err := roundrobin.New(http.NotFoundHandler())
	must(b, err)
	for i, host := range nodes {
		weights[host] = 1 + i%4
		must(b, oxy.UpsertServer(&url.URL{Scheme: "http", Host: host}, roundrobin.Weight(weights[host])))
	}
	parallel(b, "impl=oxy", func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := oxy.NextServer(); err != nil {
				b.Error(err)
			}
		}
	})
	parallel(b, "impl=Weighted", picks(rota.NewWeighted(nodes, func(host string) int { return weights[host] })))
}

type ringMember string

func (m ringMember) String() string { return string(m) }

type xxHasher struct{}

func (xxHasher) Sum64(b []byte) uint64 { return xxhash.Sum64(b) }

func BenchmarkConsistent(b *testing.B) {
	nodes, keys := hosts(100), make([][]byte, 1<<12)
	for i := range keys {
		keys[i] = fmt.Append(nil, "user-", i*7919)
	}
	var members []consistent.Member
	for _, host := range nodes {
		members = append(members, ringMember(host))
	}
	ring := consistent.New(members, consistent.Config{Hasher: xxHasher{}})
	parallel(b, "impl=buraksezer", func(_ *testing.B, pb *testing.PB) {
		for i := 0; pb.Next(); i++ {
			ring.LocateKey(keys[i%(1<<12)])
		}
	})
	var p rota.Picker[string] = rota.NewConsistent(nodes, func(host string) string { return host }, nil)
	parallel(b, "impl=Consistent", func(b *testing.B, pb *testing.PB) {
		for i := 0; pb.Next(); i++ {
			if _, err := p.Pick(rota.BytesKey(keys[i%(1<<12)])); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkLease(b *testing.B) {
	ctx := context.Background()
	var peers []selector.Node
	var members []upstream.Member[string]
	for _, host := range hosts(16) {
		peers = append(peers, selector.NewNode("http", host, &registry.ServiceInstance{ID: host}))
		members = append(members, upstream.Member[string]{ID: host, Value: host})
	}
	kratos := p2c.New()
	kratos.Apply(peers)
	parallel(b, "impl=kratos", func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			_, done, err := kratos.Select(ctx)
			if err != nil {
				b.Error(err)
				return
			}
			done(ctx, selector.DoneInfo{})
		}
	})
	for _, policy := range []upstream.Policy{upstream.Weighted, upstream.LeastLoaded, upstream.PeakEWMA} {
		group, err := upstream.New(members, upstream.Config[string]{Policy: policy})
		must(b, err)
		parallel(b, "impl="+string(policy), func(b *testing.B, pb *testing.PB) {
			for pb.Next() {
				lease, err := group.Acquire(ctx, rota.NoKey)
				if err != nil {
					b.Error(err)
				}
				lease.Done(upstream.Success)
			}
		})
		must(b, group.Close())
	}
}
