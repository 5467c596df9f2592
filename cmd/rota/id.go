package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rota/rota/snowflake"
)

const idHelp = `Usage: rota id [flags]          make IDs
       rota id [flags] ID...    decode IDs

Without --worker or --id-store, a store in your cache folder assigns the worker.

Examples:
  rota id --count 3
  rota id --worker 7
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
	layout := "default"
	flags.Func("layout", "`name` of the bit layout: default, twitter, discord or sonyflake", func(name string) error {
		var known bool
		layout = strings.ToLower(name)
		if source.cfg.Layout, known = layouts[layout]; !known {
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
		err = makeIDs(ctx, source, layout, *count, buffered)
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

// openGenerator uses a store of the user's own unless the flags choose the worker, so that
// commands that run at once never make the same ID.
func openGenerator(ctx context.Context, source *idFlags, layout string) (*snowflake.Generator, error) {
	if given(source.flags, "worker", "id-store") {
		return source.open(ctx)
	}
	source.cfg.Space = layout // a space has one layout
	var failures []error
	for _, folder := range []func() (string, error){os.UserCacheDir, privateTempDir} {
		dir, err := folder()
		if err == nil {
			_ = source.flags.Set("id-store", filepath.Join(dir, "rota", "ids")) // a string flag takes any value
			var generator *snowflake.Generator
			if generator, err = source.open(ctx); !errors.As(err, new(*fs.PathError)) {
				return generator, err
			}
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("there is no folder for the ID store, so give --id-store or --worker: %w", errors.Join(failures...))
}

// privateTempDir stands in for the cache folder of a user who has none, as in many containers.
func privateTempDir() (string, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprint("rota-", os.Getuid()))
	if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return dir, err
	}
	info, err := os.Lstat(dir)
	if err == nil && !isPrivateDir(info) {
		err = fmt.Errorf("%s is not a private folder of this user", dir)
	}
	return dir, err
}

func makeIDs(ctx context.Context, source *idFlags, layout string, count uint, out io.Writer) (err error) {
	signal.Ignore(syscall.SIGPIPE) // or the worker would not be freed
	generator, err := openGenerator(ctx, source, layout)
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
