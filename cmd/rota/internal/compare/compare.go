// Package compare measures the policies on the machine that it runs on.
//
// The busiest share is for requests that come one at a time with different keys. peak-ewma is
// uneven there, because it follows the least difference in latency. With thousands of nodes,
// sampling alone adds about a quarter for the random and keyed policies.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/protocol/keyed"
	"github.com/rota/rota/upstream"
)

// Run measures every policy, in about the given time, and says what it is doing.
func Run(ctx context.Context, nodes int, duration time.Duration, progress func(step string)) (Report, error) {
	policies := upstream.Policies()
	report := Report{nodes, simulatedNodes, runtime.GOMAXPROCS(0), make([]Result, len(policies))}
	for i, policy := range policies {
		if ctx.Err() != nil {
			return report, context.Cause(ctx)
		}
		progress(fmt.Sprintf("[%d/%d] timing %s", i+1, len(policies)+1, policy))
		report.Policies[i].Policy = policy
		if err := report.Policies[i].measure(ctx, nodes, duration/time.Duration(5*len(policies))); err != nil {
			return report, err
		}
	}
	progress(fmt.Sprintf("[%d/%[1]d] simulating uneven backends", len(policies)+1))
	var simulations errgroup.Group // they mostly sleep, so they can share the time
	for i := range report.Policies {
		simulations.Go(func() error { return report.Policies[i].simulate(ctx, duration*3/5) })
	}
	err := simulations.Wait()
	return report, cmp.Or(context.Cause(ctx), err)
}

func members(count int) []upstream.Member[int] {
	list := make([]upstream.Member[int], count)
	for i := range list {
		list[i] = upstream.Member[int]{ID: "backend-" + strconv.Itoa(i), Value: i}
	}
	return list
}

func (r *Result) measure(ctx context.Context, nodes int, each time.Duration) error {
	group, err := upstream.New(members(nodes), upstream.Config[int]{Policy: r.Policy})
	if err != nil {
		return err
	}
	defer group.Close()
	use := func(key rota.Key) int {
		lease, _ := group.TryAcquire(key) // every member is healthy, and none has a limit
		lease.Done(upstream.Success)
		return lease.Value()
	}
	perNode := max(100_000/nodes, 200)
	if r.Policy == upstream.Rendezvous { // each pick looks at every node, and 300 million looks take a second
		perNode = max(min(perNode, 300_000_000/nodes/nodes), 1)
	}
	homes, counts := make([]int, nodes*perNode), make([]int, nodes)
	for key := range homes {
		homes[key] = use(rota.IntKey(uint64(key)))
		counts[homes[key]]++
	}
	r.Busiest = float64(slices.Max(counts)) / float64(perNode)

	if picker := barePicker(r.Policy, nodes); picker != nil {
		r.PickNS = new(nanoseconds(ctx, each, func(key rota.Key) { _, _ = picker.Pick(key) }))
	}
	r.LeaseNS = nanoseconds(ctx, each, func(key rota.Key) { use(key) })

	if !keyed.Is(r.Policy) {
		return nil
	}
	if err := group.Update(members(nodes + 1)); err != nil {
		return err
	}
	var moved float64
	for key, home := range homes {
		if use(rota.IntKey(uint64(key))) != home {
			moved++
		}
	}
	r.KeysMoved = new(100 * moved / float64(len(homes)))
	return nil
}

// barePicker returns nil for the policies that exist only in a group.
func barePicker(policy upstream.Policy, count int) rota.Picker[int] {
	nodes, loads := make([]int, count), make([]atomic.Int64, count)
	for i := range nodes {
		nodes[i] = i
	}
	switch policy {
	case upstream.Mutex:
		return rota.NewMutex(nodes)
	case upstream.Atomic:
		return rota.NewAtomic(nodes)
	case upstream.Pow2:
		return rota.NewPow2(nodes)
	case upstream.Sharded:
		return rota.NewSharded(nodes)
	case upstream.Hash:
		return rota.NewHash(nodes)
	case upstream.Weighted:
		return rota.NewWeighted(nodes, nil)
	case upstream.Consistent:
		return rota.NewConsistent(nodes, strconv.Itoa, nil)
	case upstream.Rendezvous:
		return rota.NewRendezvous(nodes, strconv.Itoa, nil)
	case upstream.LeastLoaded:
		return rota.NewLeastLoaded(nodes, func(node int) float64 { return float64(loads[node].Load()) })
	}
	return nil
}

// nanoseconds calls f on every core for a while, and returns the time over the calls.
func nanoseconds(ctx context.Context, length time.Duration, f func(rota.Key)) float64 {
	const batch = 4096
	var calls atomic.Uint64
	var cores sync.WaitGroup
	began := time.Now()
	for range runtime.GOMAXPROCS(0) {
		cores.Go(func() {
			for more := true; more; more = time.Since(began) < length && ctx.Err() == nil {
				first := calls.Add(batch)
				for i := range uint64(batch) {
					f(rota.IntKey(first + i))
				}
			}
		})
	}
	cores.Wait()
	return float64(time.Since(began)) / float64(calls.Load())
}
