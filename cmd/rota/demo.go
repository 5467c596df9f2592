package main

import (
	"context"
	"flag"
	"io"

	"github.com/rota/rota/internal/app/demo"
)

const demoHelp = `Usage: rota demo

Starts backends on loopback, sends concurrent requests through a reverse proxy
with each policy, and charts each backend's share. During each run the list of
backends is swapped, and then one of them is killed.
It exits with status 1 if a request failed or a request ID was used twice.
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
