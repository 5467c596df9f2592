package main

import (
	"context"
	"flag"
	"io"

	"github.com/rota/rota/cmd/rota/internal/demo"
)

const demoHelp = `Usage: rota demo

Starts four backends on loopback and sends them real requests, while one dies,
fails, hangs or turns slow, and during a traffic spike. For each fault it prints
the requests lost and the p99 latency, for rota and for plain round robin.
It ends with a lasting overload, with and without shedding.
It takes about fifteen seconds.
`

func runDemo(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	operands, err := parse(flags, args, demoHelp, out)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return misuse(flags, "unexpected argument %q", operands[0])
	}
	return demo.Run(ctx, out)
}
