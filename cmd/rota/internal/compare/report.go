package compare

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/rota/rota/upstream"
)

// A Report is what Run found. Programs read its JSON, so its names must not change.
type Report struct {
	Nodes          int      `json:"nodes"`
	SimulatedNodes int      `json:"simulated_nodes"` // for the latencies
	Goroutines     int      `json:"goroutines"`
	Policies       []Result `json:"policies"`
}

// A Result is one policy's figures. A nil one does not apply.
type Result struct {
	Policy    upstream.Policy `json:"policy"`
	PickNS    *float64        `json:"pick_ns"`
	LeaseNS   float64         `json:"lease_ns"`
	Busiest   float64         `json:"busiest_over_fair"`
	KeysMoved *float64        `json:"keys_moved_percent"`
	MedianMS  float64         `json:"p50_ms"`
	TailMS    float64         `json:"p99_ms"`
}

// WriteTable writes the report for people.
func (r Report) WriteTable(out io.Writer) error {
	optional := func(format string, value *float64) string {
		if value == nil {
			return "-"
		}
		return fmt.Sprintf(format, *value)
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "policy\tpick ns\tlease ns\tbusiest\tkeys moved\tp50 ms\tp99 ms")
	for _, p := range r.Policies {
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.2f×\t%s\t%.1f\t%.1f\n",
			p.Policy, optional("%.1f", p.PickNS), p.LeaseNS, p.Busiest, optional("%.3g%%", p.KeysMoved), p.MedianMS, p.TailMS)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, `
pick        the bare picker, shared by %d goroutines, over %d backends
lease       a pick with health and load tracking, as in a proxy
busiest     its share over a fair share, with a different key for each request
keys moved  when one backend is added; the least possible is %.3g%%
p50, p99    simulated: of %d backends that take %v, one takes %d times as long;
            tails within half of each other may differ only by chance
`, r.Goroutines, r.Nodes, 100/float64(r.Nodes+1), simulatedNodes, serviceTime, slowdown)
	return err
}
