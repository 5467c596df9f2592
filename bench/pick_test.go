package bench

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/sd"
	"github.com/go-kit/kit/sd/lb"

	"github.com/rota/rota"
)

// parallel runs body on every core, against whatever it shares.
func parallel(b *testing.B, name string, body func(*testing.B, *testing.PB)) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) { body(b, pb) })
	})
}

func hosts(n int) []string {
	hosts := make([]string, n)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("10.0.%d.%d:80", i/256, i%256)
	}
	return hosts
}

// picks calls through the interface, as a gateway with a configurable policy does.
func picks(p rota.Picker[string]) func(*testing.B, *testing.PB) {
	return func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := p.Pick(rota.NoKey); err != nil {
				b.Error(err)
			}
		}
	}
}

func BenchmarkRoundRobin(b *testing.B) {
	for _, n := range []int{15, 16} {
		b.Run(fmt.Sprint("nodes=", n), func(b *testing.B) {
			nodes := hosts(n)
			kit := lb.NewRoundRobin(sd.FixedEndpointer(make([]endpoint.Endpoint, n)))
			parallel(b, "impl=go-kit", func(b *testing.B, pb *testing.PB) {
				for pb.Next() {
					if _, err := kit.Endpoint(); err != nil {
						b.Error(err)
					}
				}
			})
			parallel(b, "impl=Mutex", picks(rota.NewMutex(nodes)))
			parallel(b, "impl=Atomic", picks(rota.NewAtomic(nodes)))
			parallel(b, "impl=Pow2", picks(rota.NewPow2(nodes)))
			sharded := rota.NewSharded(nodes)
			parallel(b, "impl=Sharded", picks(sharded))
			parallel(b, "impl=Cursor", func(b *testing.B, pb *testing.PB) {
				for cursor := sharded.Cursor(); pb.Next(); {
					if _, err := cursor.Next(); err != nil {
						b.Error(err)
					}
				}
			})
			floor := new([32]atomic.Uint64)
			parallel(b, "impl=floor", func(_ *testing.B, pb *testing.PB) {
				for counter := &floor[16]; pb.Next(); {
					counter.Add(1)
				}
			})
		})
	}
}
