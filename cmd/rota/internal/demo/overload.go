package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rota/rota/internal/app/faults"
)

const overloadIntro = `
Overload: traffic is twice the capacity of %d a second for %v, and clients give up after %v.
Backends queue their work, and finish it even when the client has gone.
`

func showOverload(ctx context.Context, out io.Writer) error {
	// Shedding needs several times the clients' patience to begin and to clear the backends'
	// queues. So these clients are less patient than the others, which keeps the demo short.
	overload := faults.Overload{Work: 20 * time.Millisecond, Patience: 250 * time.Millisecond, Length: 4 * time.Second}
	gateways := []gateway{
		{"rota, defaults", faults.Rota},
		{"rota --shed", faults.SheddingRota},
		{"rota, tuned", faults.TunedRota},
	}
	fmt.Fprintf(out, overloadIntro, overload.Capacity(), overload.Length, overload.Patience)
	results, err := measureAll(gateways, func(g faults.Gateway) (faults.Goodput, error) { return overload.Measure(ctx, g) })
	if err != nil {
		return err
	}
	for i, r := range results {
		fmt.Fprintf(out, "  %-18s served %3d of %d in time   %3.0f%% of the capacity\n", gateways[i].name, r.Served, r.Sent, 100*r.Share)
	}
	if slices.ContainsFunc(results, func(r faults.Goodput) bool { return r.Late > tooLate }) {
		fmt.Fprintln(out, "  This machine was too busy to keep up, so these figures may be too low.")
	}
	return nil
}
