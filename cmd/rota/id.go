package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rota/rota/snowflake"
)

const idHelp = `Usage: rota id [flags]          make IDs
       rota id [flags] ID...    decode IDs

Examples:
  rota id --count 3 --worker 7
  rota id --id-store /var/lib/rota
  rota id --layout twitter 1541815603606036480

Flags:
`

var layouts = map[string]snowflake.Layout{
	"default":   snowflake.Default(),
	"twitter":   snowflake.Twitter(),
	"discord":   snowflake.Discord(),
	"sonyflake": snowflake.Sonyflake(),
}

func runID(ctx context.Context, args []string, out, errOut io.Writer) error {
	flags := flag.NewFlagSet("id", flag.ContinueOnError)
	count := flags.Uint("count", 1, "how many IDs to make")
	source := addIDFlags(flags)
	flags.Func("layout", "`name` of the bit layout: default, twitter, discord or sonyflake", func(name string) error {
		var known bool
		if source.cfg.Layout, known = layouts[strings.ToLower(name)]; !known {
			return errors.New("must be default, twitter, discord or sonyflake")
		}
		return nil
	})
	ids, err := parse(flags, args, idHelp, out)
	if err != nil {
		return err
	}

	if len(ids) > 0 && *count != 1 {
		return misuse(flags, "--count makes IDs, but %q is one to decode", ids[0])
	}

	buffered := bufio.NewWriter(out)
	if len(ids) > 0 {
		if !given(flags, "layout") {
			// An ID does not say which layout it has, and a wrong one gives a believable time.
			fmt.Fprintln(errOut, "Assuming the layout default. For another, give --layout twitter, discord or sonyflake.")
		}
		err = decodeIDs(source.cfg.Layout, ids, buffered)
	} else {
		err = makeIDs(ctx, source, *count, buffered)
	}
	if err = cmp.Or(err, buffered.Flush()); errors.Is(err, syscall.EPIPE) {
		return nil // as for "rota id --count 1000 | head -1"
	}
	return err
}

func decodeIDs(layout snowflake.Layout, texts []string, out io.Writer) error {
	for _, text := range texts {
		id, err := snowflake.ParseID(strings.TrimSpace(text))
		if err != nil {
			return err
		}
		p := layout.Decode(id)
		fmt.Fprintf(out, "%s time=%s datacenter=%d worker=%d sequence=%d\n",
			id, p.Time.Format("2006-01-02T15:04:05.000Z"), p.Datacenter, p.Worker, p.Sequence)
	}
	return nil
}

func makeIDs(ctx context.Context, source *idFlags, count uint, out io.Writer) (err error) {
	signal.Ignore(syscall.SIGPIPE) // or the worker would not be freed
	generator, err := source.open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, generator.Close()) }()
	for ; count > 0 && ctx.Err() == nil; count-- {
		id, err := generator.Next()
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, id); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
