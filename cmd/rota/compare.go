package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rota/rota/cmd/rota/internal/compare"
)

const compareHelp = `Usage: rota compare [flags]

Runs every policy on this machine, to help you choose one.

Examples:
  rota compare
  rota compare --nodes 100 --json

Flags:
`

func runCompare(ctx context.Context, args []string, out, log io.Writer) error {
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	nodes := flags.Int("nodes", 8, "`number` of backends, from 2 to 10000")
	asJSON := flags.Bool("json", false, "write JSON instead of a table")
	var duration time.Duration
	durationFlag(flags, &duration, "duration", 8*time.Second, "to spend on timing and simulating")
	switch operands, err := parse(flags, args, compareHelp, out); {
	case err != nil:
		return err
	case len(operands) > 0:
		return misuse(flags, "unexpected argument %q", operands[0])
	case *nodes < 2 || *nodes > 10_000 || duration < 100*time.Millisecond || duration > 10*time.Minute:
		return misuse(flags, "--nodes must be from 2 to 10000, and --duration from 100ms to 10m")
	}

	progress, erase := "%s\n", ""
	if isTerminal(log) {
		progress, erase = "\r\x1b[K%s", "\r\x1b[K"
	}
	report, err := compare.Run(ctx, *nodes, duration, func(step string) { fmt.Fprintf(log, progress, step) })
	fmt.Fprint(log, erase)
	if err != nil {
		return err
	}
	if *asJSON {
		return json.NewEncoder(out).Encode(report)
	}
	return report.WriteTable(out)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
