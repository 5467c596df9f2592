package bench

import (
	"net/url"
	"testing"

	"github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
	"github.com/dgryski/go-rendezvous"
	"github.com/go-kratos/kratos/v2/selector/p2c"
	"github.com/vulcand/oxy/v2/roundrobin"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// BenchmarkUpdate removes the first node and adds it back, in turn, in whichever way
// each library does that best.
func BenchmarkUpdate(b *testing.B) {
	eachSize(b, func(b *testing.B, hosts []string) {
		run := func(impl string, skip func(first int)) {
			first := 0
			b.Run("impl="+impl, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					first = 1 - first
					skip(first)
				}
			})
		}
		picker := func(impl string, p rota.Picker[string]) { run(impl, func(first int) { p.Update(hosts[first:]) }) }

		picker("Atomic", rota.NewAtomic(hosts))
		picker("Weighted", rota.NewWeighted(hosts, weightOf))
		oxy, server := newOxy(b, hosts), &url.URL{Scheme: "http", Host: hosts[0]}
		run("peer:oxy", func(first int) {
			if first == 1 {
				must(b, oxy.RemoveServer(server))
			} else {
				must(b, oxy.UpsertServer(server, roundrobin.Weight(1)))
			}
		})

		picker("Consistent", rota.NewConsistent(hosts, identity, nil))
		if len(hosts) <= largestRing {
			eachRing(b, hosts, func(b *testing.B, ring *consistent.Consistent) {
				for listed := true; b.Loop(); listed = !listed {
					if listed {
						ring.Remove(hosts[0])
					} else {
						ring.Add(ringMember(hosts[0]))
					}
				}
			})
		}
		picker("Rendezvous", rota.NewRendezvous(hosts, identity, nil))
		// Its Remove indexes past the end of a slice, so it is rebuilt.
		run("peer:go-rendezvous", func(first int) { rendezvous.New(hosts[first:], xxhash.Sum64String) })

		list := members(hosts)
		group, err := upstream.New(list, upstream.Config[string]{Policy: upstream.LeastLoaded})
		must(b, err)
		defer group.Close()
		run("Group", func(first int) { must(b, group.Update(list[first:])) })
		kratos, nodes := p2c.New(), kratosNodes(hosts)
		run("peer:kratos-p2c", func(first int) { kratos.Apply(nodes[first:]) })
	})
}

// BenchmarkReplace swaps one of 16 nodes for another. The peer has no call for that, so it removes
// one and adds the other.
func BenchmarkReplace(b *testing.B) {
	hosts := hostsOf(17)
	lists, ends := [2][]string{hosts[:16], hosts[1:]}, [2]string{hosts[0], hosts[16]}
	b.Run("impl=Consistent", func(b *testing.B) {
		b.ReportAllocs()
		for p, next := rota.NewConsistent(lists[0], identity, nil), 1; b.Loop(); next = 1 - next {
			p.Update(lists[next])
		}
	})
	eachRing(b, lists[0], func(b *testing.B, ring *consistent.Consistent) {
		for next := 1; b.Loop(); next = 1 - next {
			ring.Remove(ends[1-next])
			ring.Add(ringMember(ends[next]))
		}
	})
}

// eachRing runs body on a ring that is as fine as Consistent's table, and on the peer's default.
func eachRing(b *testing.B, hosts []string, body func(*testing.B, *consistent.Consistent)) {
	run := func(impl string, partitions int) {
		b.Run("impl="+impl, func(b *testing.B) {
			b.ReportAllocs()
			body(b, newRing(hosts, partitions))
		})
	}
	run("peer:buraksezer,-as-many-partitions", asManyAsSlots)
	run("peer:buraksezer,-few-partitions", defaultPartitions)
}
