package compare

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// With an equal share of these arrivals, the slow backend is 80% busy and the rest 20%.
const (
	simulatedNodes = 8
	serviceTime    = 2 * time.Millisecond
	slowdown       = 4
	arrivalGap     = 5 * serviceTime / simulatedNodes
)

// simulate sends random arrivals through a real group, to backends that each serve
// one request at a time. Latencies are worked out from those queues rather than
// timed, and every policy gets the same arrivals, so the machine's noise matters little.
func (r *Result) simulate(ctx context.Context, length time.Duration) error {
	group, err := upstream.New(members(simulatedNodes), upstream.Config[int]{Policy: r.Policy})
	if err != nil {
		return err
	}
	defer group.Close()
	random := rand.New(rand.NewPCG(1, 2))
	around := func(mean time.Duration, from *rand.Rand) time.Duration {
		return time.Duration(from.ExpFloat64() * float64(mean))
	}
	slowWork := rand.New(rand.NewPCG(3, 4)) // the tail is made here, so each policy meets the same sequence
	var freeAt [simulatedNodes]time.Duration
	var latencies []time.Duration
	for began, now := time.Now(), time.Duration(0); now <= length; now += around(arrivalGap, random) {
		time.Sleep(now - time.Since(began))
		lease, err := group.Acquire(ctx, rota.IntKey(random.Uint64()))
		if err != nil {
			return err
		}
		node, work := lease.Value(), around(serviceTime, random)
		if node == 0 {
			work = around(slowdown*serviceTime, slowWork)
		}
		freeAt[node] = max(freeAt[node], now) + work
		latencies = append(latencies, freeAt[node]-now)
		time.AfterFunc(freeAt[node]-now, func() { lease.Done(upstream.Success) })
	}
	slices.Sort(latencies)
	r.MedianMS, r.TailMS = latencies[len(latencies)/2].Seconds()*1000, latencies[len(latencies)*99/100].Seconds()*1000
	return nil
}
