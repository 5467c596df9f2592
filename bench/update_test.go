package bench

import (
	"net/url"
	"testing"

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
		ring := func(impl string, partitions int) {
			b.Run("impl="+impl, func(b *testing.B) {
				b.ReportAllocs()
				for r, listed := newRing(hosts, partitions), true; b.Loop(); listed = !listed {
					if listed {
						r.Remove(hosts[0])
					} else {
						r.Add(ringMember(hosts[0]))
					}
				}
			})
		}
		if len(hosts) <= largestRing {
			ring("peer:buraksezer,-as-many-partitions", asManyAsSlots)
			ring("peer:buraksezer,-few-partitions", defaultPartitions)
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
