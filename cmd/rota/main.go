// Command rota runs a reverse proxy, shows it under faults, compares the policies, and makes and decodes IDs.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/rota/rota/internal/base/redact"
)

const usage = `rota decides whose turn it is.

Usage:
  rota demo        show the requests lost under faults, beside plain round robin
  rota proxy       run a reverse proxy
  rota compare     measure the policies on this machine
  rota id          make or decode snowflake IDs
  rota --version   show the version of this build

"rota COMMAND --help" shows a command's flags, with examples.
`

// errUsage marks a mistake in the command line, which exits with status 2.
var errUsage = errors.New("bad usage")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	fmt.Fprintln(os.Stderr, "rota:", redact.Error(err))
	if errors.Is(err, errUsage) {
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string, out, log io.Writer) error {
	if len(args) == 0 {
		return fmt.Errorf("%w: no command\n\n%s", errUsage, usage)
	}
	switch command, args := args[0], args[1:]; command {
	case "demo":
		return runDemo(ctx, args, out)
	case "proxy":
		return runProxy(ctx, args, out, log)
	case "compare":
		return runCompare(ctx, args, out, log)
	case "id":
		return runID(ctx, args, out, log)
	case "version", "-version", "--version":
		_, err := fmt.Fprintln(out, version())
		return err
	case "help", "-h", "-help", "--help":
		_, err := io.WriteString(out, usage)
		return err
	default:
		return fmt.Errorf("%w: unknown command %q\n\n%s", errUsage, command, usage)
	}
}

// version is the one that the go command has stamped: a tag, or else one made from the commit.
func version() string {
	release := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		release = cmp.Or(build.Main.Version, release)
	}
	return fmt.Sprintf("rota %s %s %s/%s", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// parse reads flags, which may come before, between or after the operands that
// it returns. For --help it prints help, then the flags.
func parse(flags *flag.FlagSet, args []string, help string, out io.Writer) ([]string, error) {
	return parseWith(flags, args, func() {
		fmt.Fprint(out, help)
		flags.SetOutput(out)
		flags.PrintDefaults()
	})
}

func parseWith(flags *flag.FlagSet, args []string, printHelp func()) (operands []string, err error) {
	flags.SetOutput(io.Discard)
	for {
		switch err := flags.Parse(args); {
		case errors.Is(err, flag.ErrHelp):
			printHelp()
			return nil, err
		case err != nil:
			return nil, misuse(flags, "%v", err)
		case flags.NArg() == 0:
			return operands, nil
		}
		operands, args = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

func misuse(flags *flag.FlagSet, format string, args ...any) error {
	return fmt.Errorf(`%w: %s; see "rota %s --help"`, errUsage, fmt.Sprintf(format, args...), flags.Name())
}
