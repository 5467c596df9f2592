package bench

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/rotahttp"
)

const proxyVariable = "ROTA_BENCH_PROXY"

// TestMain lets the test binary be a proxy, so that its CPU time can be told apart.
func TestMain(m *testing.M) {
	if arguments := strings.Fields(os.Getenv(proxyVariable)); len(arguments) > 0 {
		serveProxy(arguments[0], arguments[1:])
		return
	}
	m.Run()
}

// serveProxy prints its address, and then its CPU time for each line of its input.
func serveProxy(impl string, hosts []string) {
	backends, err := rotahttp.Backends(hosts...)
	if err != nil {
		log.Fatal(err)
	}
	var turn atomic.Uint64
	theirs := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(backends[turn.Add(1)%uint64(len(backends))].Value)
		r.SetXForwarded()
	}}
	var handler http.Handler = theirs
	switch impl {
	case "peer:tuned-ReverseProxy":
		theirs.Transport, theirs.BufferPool = &http.Transport{MaxIdleConnsPerHost: 1024}, make(freeList, 64)
	case "NewProxy":
		transport, err := rotahttp.NewTransport(backends, rotahttp.Config{HealthPath: "/"})
		if err != nil {
			log.Fatal(err)
		}
		handler = rotahttp.NewProxy(transport, rotahttp.HandlerConfig{})
	}
	fmt.Println(httptest.NewServer(handler).Listener.Addr())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		fmt.Println(usage.Utime.Nano() + usage.Stime.Nano())
	}
}

type freeList chan []byte

func (f freeList) Get() []byte {
	select {
	case buffer := <-f:
		return buffer
	default:
		return make([]byte, 32<<10)
	}
}

func (f freeList) Put(buffer []byte) {
	select {
	case f <- buffer:
	default:
	}
}

// BenchmarkProxy is the proxy's own CPU time for a small GET, with 32 clients and 4 backends.
func BenchmarkProxy(b *testing.B) {
	var hosts string
	for range 4 {
		backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }))
		defer backend.Close()
		hosts += " " + backend.URL
	}
	for _, impl := range []string{"peer:plain-ReverseProxy", "peer:tuned-ReverseProxy", "NewProxy"} {
		b.Run("impl="+impl, func(b *testing.B) {
			proxy := exec.Command(os.Args[0])
			proxy.Env, proxy.Stderr = append(os.Environ(), proxyVariable+"="+impl+hosts), os.Stderr
			in, _ := proxy.StdinPipe()
			out, _ := proxy.StdoutPipe()
			must(b, proxy.Start())
			defer func() { in.Close(); must(b, proxy.Wait()) }()
			var address string
			_, err := fmt.Fscanln(out, &address)
			must(b, err)
			cpu := func() (used time.Duration) {
				fmt.Fprintln(in)
				_, err := fmt.Fscanln(out, &used)
				must(b, err)
				return used
			}

			const clients, each = 32, 250
			load(b, address, clients, each/5)
			before := cpu()
			for b.Loop() {
				load(b, address, clients, each)
			}
			b.ReportMetric(float64(cpu()-before)/float64(b.N*clients*each), "ns/op")
		})
	}
}

func load(b *testing.B, address string, clients, each int) {
	var all errgroup.Group
	for range clients {
		all.Go(func() error {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			defer conn.Close()
			for in, i := bufio.NewReader(conn), 0; i < each; i++ {
				fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: bench\r\nUser-Agent: bench\r\n\r\n")
				response, err := http.ReadResponse(in, nil)
				if err != nil {
					return err
				}
				if body, _ := io.ReadAll(response.Body); string(body) != "ok" {
					return fmt.Errorf("the proxy answered %s", response.Status)
				}
			}
			return nil
		})
	}
	must(b, all.Wait())
}
