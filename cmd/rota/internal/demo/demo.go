// Package demo shows what rota does under a few faults, beside plain round robin.
package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/internal/app/faults"
)

// faultLength keeps the five faults at about ten seconds together.
const faultLength = 1200 * time.Millisecond

const intro = `Real requests go through a reverse proxy to 4 backends that take 40 ms, at 200 a second.
Half are POSTs, which are never sent twice. A request is lost if it gets an error, or no
answer in 1 s. The times include lost requests. Plain round robin has no retries or health checks.
`

// A delay of one backend's answer time is enough to change the results.
const tooLate = 40 * time.Millisecond

type gateway struct {
	name  string
	start faults.Gateway
}

// Run prints a block for each fault as soon as it is measured.
func Run(ctx context.Context, out io.Writer) error {
	gateways := []gateway{
		{"plain round robin", faults.RoundRobin},
		{"rota, defaults", faults.Rota},
		{"rota, tuned", faults.TunedRota},
	}
	fmt.Fprint(out, intro)
	for _, fault := range faults.All() {
		fmt.Fprintf(out, "\n%s\n", fault.Description)
		results, err := measureAll(gateways, func(g faults.Gateway) (faults.Result, error) { return fault.Measure(ctx, g, faultLength) })
		if err != nil {
			return err
		}
		for i, r := range results {
			fmt.Fprintf(out, "  %-18s lost %3d of %d   mean %3d ms   p99 %4d ms\n", gateways[i].name, r.Lost, r.Sent, r.Mean.Milliseconds(), r.P99.Milliseconds())
		}
		if slices.ContainsFunc(results, func(r faults.Result) bool { return r.Late > tooLate }) {
			fmt.Fprintln(out, "  This machine was too busy to keep up, so these figures may be too high.")
		}
	}
	if err := showOverload(ctx, out); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "\nTuned is: rota proxy --policy peak-ewma --max-in-flight %d --max-queue %d\n", faults.Room, faults.Queue)
	return err
}

// measureAll measures the gateways at the same time.
func measureAll[R any](gateways []gateway, measure func(faults.Gateway) (R, error)) ([]R, error) {
	results := make([]R, len(gateways))
	var measuring errgroup.Group
	for i, g := range gateways {
		measuring.Go(func() (err error) {
			results[i], err = measure(g.start)
			return err
		})
	}
	return results, measuring.Wait()
}
