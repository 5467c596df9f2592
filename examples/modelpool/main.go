// A pool of model servers: few requests at once, long streamed answers, and 429 when busy.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	backends, err := rotahttp.Backends(modelServer(2), modelServer(2), modelServer(0)) // the last server is always full
	if err != nil {
		return err
	}
	pool, err := rotahttp.NewTransport(backends, rotahttp.Config{
		Group: upstream.Config[*url.URL]{
			Policy:      upstream.LeastLoaded, // answers differ widely in length
			MaxInFlight: 2,                    // each server's batch size; more requests wait here
			MaxQueue:    100,                  // any more get a 503 at once
		},
		ResponseTimeout: 5 * time.Minute, // it also limits the wait in the queue
		// This replaces the default list, which has no 429.
		Retry: func(r *http.Response) bool { return slices.Contains([]int{429, 502, 503, 504}, r.StatusCode) },
		// A prompt changes nothing, so it may run again on another server.
		Repeatable:  isPrompt,
		RetryBuffer: 4 << 20, // a prompt must fit in this to be sent again
		// A long prompt can take much longer than the others, which must not look like a hang.
		// Once a server has it, it has no timeout here, so give your clients one.
		LongPoll: isPrompt,
	})
	if err != nil {
		return err
	}
	defer pool.Close()

	// In your program:
	//	server := &http.Server{Addr: ":8080", Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	//	return server.ListenAndServe()
	handler := rotahttp.NewProxy(pool, rotahttp.HandlerConfig{})
	gateway := httptest.NewServer(handler)
	defer gateway.Close()

	var answered atomic.Int64
	var clients sync.WaitGroup
	for range 12 {
		clients.Go(func() {
			if strings.HasSuffix(ask(gateway.URL), "data: [DONE]\n\n") {
				answered.Add(1)
			}
		})
	}
	clients.Wait()
	fmt.Println(answered.Load(), "of 12 prompts were answered")
	return nil
}

func isPrompt(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/completions") }

func ask(gateway string) string {
	client := &http.Client{Timeout: 5 * time.Minute}
	response, err := client.Post(gateway+"/v1/completions", "application/json", strings.NewReader(`{"prompt":"Hello"}`))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return string(answer)
}

// modelServer stands in for a server with room for so many requests, and returns its address.
func modelServer(room int64) string {
	var running atomic.Int64
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer running.Add(-1)
		if running.Add(1) > room {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, token := range []string{"Hello", "there", "[DONE]"} {
			time.Sleep(20 * time.Millisecond)
			fmt.Fprintf(w, "data: %s\n\n", token)
			_ = http.NewResponseController(w).Flush()
		}
	})).URL
}
