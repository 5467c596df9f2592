package bench

import (
	"flag"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

var goroutines = flag.Int("goroutines", 0, "how many share each instance; 0 is one for each core")

func must(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

// parallel runs body on every core, against whatever it shares.
func parallel(b *testing.B, impl string, body func(*testing.B, *testing.PB)) {
	b.Run("impl="+impl, func(b *testing.B) { share(b, body) })
}

func share(b *testing.B, body func(*testing.B, *testing.PB)) {
	b.ReportAllocs()
	b.SetParallelism(*goroutines / runtime.GOMAXPROCS(0))
	b.RunParallel(func(pb *testing.PB) { body(b, pb) })
}

func eachSize(b *testing.B, run func(b *testing.B, hosts []string)) {
	for _, n := range []int{4, 16, 100, 1000, 10_000} {
		b.Run(fmt.Sprint("nodes=", n), func(b *testing.B) { run(b, hostsOf(n)) })
	}
}

func hostsOf(n int) []string {
	hosts := make([]string, n)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("10.0.%d.%d:80", i/256, i%256)
	}
	return hosts
}

// atomicAdd is the floor for anything that all goroutines must agree on.
func atomicAdd(b *testing.B) {
	line := new([32]atomic.Uint64)
	parallel(b, "floor:atomic-add", func(_ *testing.B, pb *testing.PB) {
		for counter := &line[16]; pb.Next(); {
			counter.Add(1)
		}
	})
}

func clockRead(b *testing.B) {
	base := time.Now()
	parallel(b, "floor:clock-read", func(_ *testing.B, pb *testing.PB) {
		for pb.Next() {
			_ = time.Since(base)
		}
	})
}
