package bench

import (
	"context"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/go-kratos/kratos/v2/selector"
	"github.com/go-kratos/kratos/v2/selector/p2c"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// A gateway's leases last as long as its backends take. One that ends at once would be cheaper
// than any real one, because a group times fewer answers when they come very fast.
const (
	answerTime = 2 * time.Millisecond
	openLeases = 64
	// The leases end and begin in bursts of this many, so that reading the clock for the
	// benchmark itself adds little.
	burst = 8
)

// leasing keeps openLeases open, each for answerTime, shared among the cores. It reports the time
// that is spent in begin and end, for each lease.
func leasing[L any](b *testing.B, impl string, begin func() L, end func(L)) {
	b.Run("impl="+impl, func(b *testing.B) {
		b.ReportAllocs()
		cores := runtime.GOMAXPROCS(0)
		var spent, count atomic.Int64
		var all sync.WaitGroup
		for range cores {
			all.Go(func() {
				open := make([][burst]L, max(openLeases/burst/cores, 1))
				due := time.Now()
				for turn := 0; turn < len(open)+1+b.N/burst/cores; turn++ {
					leases, began := &open[turn%len(open)], time.Now()
					for began.Before(due) { // a sleep is too coarse
						began = time.Now()
					}
					for i := range leases {
						if turn >= len(open) {
							end(leases[i])
						}
						leases[i] = begin()
					}
					if turn >= len(open) {
						spent.Add(int64(time.Since(began)))
						count.Add(burst)
					}
					due = began.Add(answerTime / time.Duration(len(open)))
				}
				for _, leases := range open {
					for _, l := range leases {
						end(l)
					}
				}
			})
		}
		all.Wait()
		b.ReportMetric(float64(spent.Load())/float64(count.Load()), "ns/op")
	})
}

func members(hosts []string) (list []upstream.Member[string]) {
	for _, host := range hosts {
		list = append(list, upstream.Member[string]{ID: host, Value: host})
	}
	return list
}

func BenchmarkLease(b *testing.B) {
	ctx := context.Background()
	eachSize(b, func(b *testing.B, hosts []string) {
		kratos := p2c.New()
		kratos.Apply(kratosNodes(hosts))
		leasing(b, "peer:kratos-p2c", func() selector.DoneFunc {
			_, done, err := kratos.Select(ctx)
			must(b, err)
			return done
		}, func(done selector.DoneFunc) { done(ctx, selector.DoneInfo{}) })

		for _, cfg := range []upstream.Config[string]{
			{Policy: upstream.LeastLoaded}, {Policy: upstream.PeakEWMA}, {Policy: upstream.ShortestQueue},
			{Policy: upstream.Weighted}, {Policy: upstream.Weighted, Shed: true},
		} {
			group, err := upstream.New(members(hosts), cfg)
			must(b, err)
			name, reports := string(cfg.Policy), cfg.Policy == upstream.ShortestQueue
			if cfg.Shed {
				name += "+shed"
			}
			leasing(b, name, func() upstream.Lease[string] {
				lease, err := group.Acquire(ctx, rota.NoKey)
				must(b, err)
				return lease
			}, func(lease upstream.Lease[string]) {
				if reports { // of members that other gateways use too
					lease.Report(2 * lease.Node().InFlight())
				}
				lease.Done(upstream.Success)
			})
			must(b, group.Close())
		}

		pool, policy, request := caddyPool(hosts), new(reverseproxy.LeastConnSelection), new(http.Request)
		leasing(b, "peer:Caddy-least_conn", func() *reverseproxy.Upstream { return policy.Select(pool, request, nil) }, func(*reverseproxy.Upstream) {})
		base := time.Now()
		leasing(b, "floor:two-clock-reads", func() time.Duration { return time.Since(base) }, func(time.Duration) { _ = time.Since(base) })
	})
}
