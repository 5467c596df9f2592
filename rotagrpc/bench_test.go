package rotagrpc_test

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/balancer/leastrequest"
	"google.golang.org/grpc/codes"

	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

func eachBalancer(b *testing.B, run func(*testing.B, []grpc.DialOption)) {
	for _, peer := range []string{"round_robin", "least_request_experimental"} {
		b.Run("impl=peer:"+peer, func(b *testing.B) {
			run(b, []grpc.DialOption{grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"` + peer + `":{}}]}`)})
		})
	}
	for _, policy := range []upstream.Policy{upstream.Weighted, upstream.PeakEWMA} {
		var cfg rotagrpc.Config
		cfg.Group.Policy = policy
		b.Run("impl="+string(policy), func(b *testing.B) { run(b, rotagrpc.DialOptions(cfg)) })
	}
}

// BenchmarkFaults makes 1,000 calls while one server of four goes wrong. Run it with -benchtime=1x.
func BenchmarkFaults(b *testing.B) {
	well := taking(2 * time.Millisecond)
	for _, fault := range []struct {
		name string
		behaviour
	}{{"unavailable", failing(codes.Unavailable)}, {"exhausted", failing(codes.ResourceExhausted)}, {"hangs", taking(time.Hour)}, {"slow", taking(100 * time.Millisecond)}} {
		b.Run("fault="+fault.name, func(b *testing.B) {
			eachBalancer(b, func(b *testing.B, options []grpc.DialOption) {
				for b.Loop() {
					lost, p99 := dialAll(b, serve(b, fault.behaviour, well, well, well), options...).load(1000)
					b.ReportMetric(float64(lost), "lost")
					b.ReportMetric(p99.Seconds()*1000, "p99-ms")
				}
			})
		})
	}
}

// BenchmarkCall is a whole call over loopback, with its server's part.
func BenchmarkCall(b *testing.B) {
	atOnce := func(context.Context) error { return nil }
	eachBalancer(b, func(b *testing.B, options []grpc.DialOption) {
		c := dialAll(b, serve(b, atOnce, atOnce, atOnce, atOnce), options...)
		b.ReportAllocs()
		for b.Loop() {
			if err := c.call(time.Minute); err != nil {
				b.Fatal(err)
			}
		}
	})
}
