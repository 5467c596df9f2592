// Report runs the benchmarks, and rewrites the tables and charts of
// docs/performance.md and the README. Run it from the root of the repository, on an idle machine.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

var (
	rounds = flag.Int("rounds", 7, "how often to run each benchmark; 0 reuses the last results")
	raw    = flag.String("results", "bin/results.txt", "where to keep the results, in benchstat's format")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *rounds > 0 {
		if err := measure(); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(*raw)
	if err != nil {
		return err
	}
	r, err := parse(bytes.NewReader(text))
	if err != nil {
		return err
	}
	for _, m := range headlines {
		if r.speedups(usual(m.topic), m.ours, m.peer) == nil {
			return fmt.Errorf("%s has no results for %s", *raw, m.topic)
		}
	}
	for _, path := range []string{"docs/performance.md", "README.md"} {
		page, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		filled, err := fill(string(page), r.sections())
		if err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(filled), 0o644); err != nil {
			return err
		}
	}
	return r.drawCharts("docs/img")
}

// measure runs everything once in each round, so that ours and a peer's are always
// measured moments apart.
func measure() error {
	dir, err := filepath.Abs(filepath.Dir(*raw))
	if err != nil {
		return err
	}
	if err := command(os.Stderr, ".", "go", "test", "-c", "-o", dir+"/", "./bench", "./rotahttp"); err != nil {
		return err
	}
	out, err := os.Create(*raw)
	if err != nil {
		return err
	}
	defer out.Close()
	fmt.Fprintln(out, "go:", runtime.Version())
	const shared = `(RoundRobin|Weighted|Keyed|Lease|ID|Format|Segment)/(nodes=16$|impl)`
	passes := []struct{ load, program, flags string }{
		{twoCores, "bench", "-test.cpu=2 -test.bench=."},
		{twoCores, "rotahttp", "-test.cpu=2 -test.bench=."},
		{oneCore, "bench", "-test.cpu=1 -test.bench=" + shared},
		{crowd, "bench", "-test.cpu=2 -goroutines=16 -test.bench=" + shared},
	}
	for round := range *rounds {
		log.Printf("round %d of %d", round+1, *rounds)
		for _, pass := range passes {
			fmt.Fprintln(out, "load:", pass.load)
			flags := strings.Fields("-test.run=^$ -test.benchtime=100ms " + pass.flags)
			if err := command(out, pass.program, filepath.Join(dir, pass.program+".test"), flags...); err != nil {
				return fmt.Errorf("%w; see %s", err, *raw)
			}
		}
	}
	return nil
}

func command(out io.Writer, dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	cmd.Env = append(os.Environ(), "CI=true") // a missing server fails, rather than leaving a gap
	return cmd.Run()
}
