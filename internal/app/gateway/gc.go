package gateway

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

// The runtime lets the heap grow to 4 MiB × GOGC/100 before it collects.
const (
	runtimeLeastHeap = 4 << 20
	wantedHeadroom   = 20 << 20
)

// spaceOutCollections raises the runtime's GOGC while little memory is in use. A
// proxy keeps so little that the collector would otherwise run many times a second.
// With more in use, GOGC falls back to 100, so that thousands of clients cost no extra
// memory. A GOGC in the environment turns this off, and GOMEMLIMIT applies as usual.
func spaceOutCollections() (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var tuner sync.WaitGroup
	tuner.Go(func() {
		inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
		percent := 100
		defer debug.SetGCPercent(percent)
		for open := true; open; open = pause.For(ctx, time.Second) {
			metrics.Read(inUse)
			if next := gcPercent(inUse[0].Value.Uint64() + inUse[1].Value.Uint64()); next != percent {
				percent = next
				debug.SetGCPercent(percent)
			}
		}
	})
	return func() {
		cancel()
		tuner.Wait()
	}
}

// gcPercent is a multiple of 100, because each change stops the program briefly.
func gcPercent(inUse uint64) int {
	return 100 * int(max(wantedHeadroom/max(inUse, runtimeLeastHeap), 1))
}
