// Report runs the benchmarks, and rewrites the tables and charts of
// docs/performance.md and the README. Run it from the root of the repository, on an idle machine.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/cpu"
)

var (
	length = flag.Duration("benchtime", 100*time.Millisecond, "the least time for each benchmark in each round")
	rounds = flag.Int("rounds", 7, "how often to run each benchmark; 0 reuses the last results")
	only   = flag.String("only", "", `"faults", "speed" or "rendezvous": run and rewrite only that part`)
	kept   = flag.String("results", "bin", "the directory for each part's results, in benchstat's format")
)

// A part is some benchmarks, and the sections of the pages that they fill.
type part struct {
	name    string
	passes  []pass
	publish func(*results) error
}

type pass struct{ load, program, flags, godebug string }

// A vectorSet is one of the ways in which Rendezvous can score nodes.
type vectorSet struct {
	name, godebug string
	present       bool
}

// vectorSets has the best first. The conditions are those of package rendezvous.
func vectorSets() []vectorSet {
	avx2 := cpu.X86.HasAVX2 && cpu.X86.HasFMA
	return []vectorSet{
		{"AVX-512", "", avx2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ},
		{"AVX2", "cpu.avx512f=off", avx2},
		{"portable Go", "cpu.avx512f=off,cpu.avx2=off", true},
	}
}

func presentSets() []vectorSet {
	return slices.DeleteFunc(vectorSets(), func(set vectorSet) bool { return !set.present })
}

func parts() []part {
	const shared, usualSize = `RoundRobin|Weighted|Keyed|ID|Segment`, `/(nodes=16$|impl)`
	var byVectors []pass
	for _, set := range presentSets() {
		byVectors = append(byVectors, pass{set.name, "bench", "-test.cpu=2 -test.bench=Keyed//[Rr]endezvous", set.godebug})
	}
	return []part{
		{"faults", []pass{{twoCores, "bench", "-test.cpu=2 -test.bench=Faults", ""}}, publishFaults},
		{"speed", []pass{
			{twoCores, "bench", "-test.cpu=2 -test.bench=. -test.skip=Faults|Format", ""},
			{twoCores, "rotahttp", "-test.cpu=2 -test.bench=.", ""},
			{oneCore, "bench", "-test.cpu=1 -test.bench=(Lease|" + shared + ")" + usualSize, ""},
			{crowd, "bench", "-test.cpu=2 -goroutines=16 -test.bench=(" + shared + ")" + usualSize, ""}, // Lease always has one for each core
		}, publishSpeed},
		{"rendezvous", byVectors, publishRendezvous},
	}
}

func main() {
	flag.Parse()
	found := false
	for _, p := range parts() {
		if *only != "" && *only != p.name {
			continue
		}
		found = true
		if err := p.run(); err != nil {
			log.Fatal(err)
		}
	}
	if !found {
		log.Fatalf("there is no part named %q", *only)
	}
}

func (p part) run() error {
	path := filepath.Join(*kept, p.name+".txt")
	if *rounds > 0 {
		if err := p.measure(path); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	r, err := parse(bytes.NewReader(text))
	if err == nil {
		err = p.publish(r)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func publishFaults(r *results) error {
	if r.impls["Faults/dies"] == nil {
		return errors.New("there are no results")
	}
	for _, name := range r.disturbed() {
		log.Print("the machine was too busy to measure ", name)
	}
	return rewrite(r.faultSections())
}

func publishSpeed(r *results) error {
	for _, m := range headlines {
		if r.speedups(usual(m.topic), m.ours, m.peer) == nil {
			return fmt.Errorf("there are no results for %s", m.topic)
		}
	}
	if err := rewrite(r.sections()); err != nil {
		return err
	}
	return r.drawCharts("docs/img")
}

func publishRendezvous(r *results) error {
	if r.impls["Keyed"] == nil {
		return errors.New("there are no results")
	}
	return rewrite(r.rendezvousSections())
}

// rewrite fills the given sections of the pages, and leaves those of the other parts.
func rewrite(sections map[string]string) error {
	for _, path := range []string{"docs/performance.md", "README.md"} {
		page, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		filled, err := fill(string(page), sections)
		if err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(filled), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// measure runs everything once in each round, so that ours and a peer's are always
// measured moments apart.
func (p part) measure(path string) error {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	if err := command(os.Stderr, ".", "", "go", "test", "-c", "-o", dir+"/", "./bench", "./rotahttp"); err != nil {
		return err
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	fmt.Fprintln(out, "go:", runtime.Version())
	fmt.Fprintln(out, "vectors:", presentSets()[0].name)
	fmt.Fprintln(out, "benchtime:", duration(float64(*length)))
	for round := range *rounds {
		began := time.Now()
		for _, pass := range p.passes {
			fmt.Fprintln(out, "load:", pass.load)
			flags := strings.Fields(fmt.Sprintf("-test.run=^$ -test.benchtime=%v %s", *length, pass.flags))
			if err := command(out, pass.program, pass.godebug, filepath.Join(dir, pass.program+".test"), flags...); err != nil {
				return fmt.Errorf("%w; see %s", err, path)
			}
		}
		log.Printf("%s: round %d of %d took %v", p.name, round+1, *rounds, time.Since(began).Round(time.Second))
	}
	return nil
}

func command(out io.Writer, dir, godebug, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	cmd.Env = append(os.Environ(), "CI=true") // a missing server fails, rather than leaving a gap
	if godebug != "" {
		cmd.Env = append(cmd.Env, "GODEBUG="+godebug)
	}
	return cmd.Run()
}
