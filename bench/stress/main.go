// Stress runs the proxy in a process of its own, under load, while its backends die,
// hang, return and are replaced. It fails if memory, goroutines or sockets grow.
// It needs Linux.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/internal/app/gateway"
	"github.com/rota/rota/rotahttp"
)

var (
	duration = flag.Duration("duration", 5*time.Minute, "how long to run")
	backends = flag.Int("backends", 4, "how many backends")
	clients  = flag.Int("clients", 32, "how many clients, each with a connection and up to 20 requests a second")
	listen   = flag.String("listen", "127.0.0.1:18080", "the proxy's address")
	child    = flag.String("child", "", "be the proxy, for this backends file")
)

func main() {
	flag.Parse()
	run := supervise
	if *child != "" {
		run = proxy
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// proxy serves, and prints its usage for each line of its input.
func proxy() error {
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			files, _ := os.ReadDir("/proc/self/fd")
			var size, resident int // in pages
			statm, _ := os.ReadFile("/proc/self/statm")
			_, _ = fmt.Sscan(string(statm), &size, &resident)
			fmt.Println(memory.HeapAlloc>>10, resident*os.Getpagesize()>>10, runtime.NumGoroutine(), len(files))
		}
		os.Exit(0)
	}()
	return gateway.Run(context.Background(), gateway.Config{
		Listen: *listen, Source: discovery.File(*child), Interval: time.Second,
		HeaderTimeout: 10 * time.Second, Handler: rotahttp.HandlerConfig{ClientTimeout: time.Minute},
		Transport: rotahttp.Config{HealthPath: "/", ResponseTimeout: time.Second}, Log: slog.New(slog.DiscardHandler),
	})
}

func supervise() error {
	dir, err := os.MkdirTemp("", "rota-stress-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	fleet := newFleet(filepath.Join(dir, "backends.txt"), *backends)
	cmd := exec.Command(os.Args[0], "-listen", *listen, "-child", fleet.file)
	cmd.Stderr = os.Stderr
	ask, _ := cmd.StdinPipe()
	answer, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return err
	}
	defer ask.Close()
	time.Sleep(time.Second)

	ctx, cancel := context.WithTimeout(context.Background(), *duration)
	defer cancel()
	var running sync.WaitGroup
	var counts tally
	running.Go(func() { fleet.misbehave(ctx) })
	for range *clients {
		running.Go(func() { counts.client(ctx, "http://"+*listen) })
	}
	var samples [4][]int
	for ; ctx.Err() == nil; time.Sleep(*duration / 100) {
		var now [4]int
		fmt.Fprintln(ask)
		if _, err := fmt.Fscanln(answer, &now[0], &now[1], &now[2], &now[3]); err != nil {
			return fmt.Errorf("the proxy has gone: %w", err)
		}
		for i := range now {
			samples[i] = append(samples[i], now[i])
		}
	}
	running.Wait()
	fmt.Println(&counts)
	return errors.Join(judge(samples), counts.judge())
}

// judge compares the last fifth of the run with the second, which is past the warm-up.
func judge(samples [4][]int) (err error) {
	for i, name := range []string{"live heap KiB", "resident KiB", "goroutines", "open files"} {
		var medians [5]int
		for fifth := range medians {
			part := slices.Sorted(slices.Values(samples[i][fifth*len(samples[i])/5 : (fifth+1)*len(samples[i])/5]))
			medians[fifth] = part[len(part)/2]
		}
		fmt.Printf("%-14s by fifths %v, peak %d\n", name, medians, slices.Max(samples[i]))
		if medians[4] > medians[1]*12/10+20 { // a few idle connections come and go
			err = fmt.Errorf("%s grew from %d to %d", name, medians[1], medians[4])
		}
	}
	return err
}
