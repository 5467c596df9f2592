package main

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

func Example() {
	main()
	// Output:
	// 20 of 20 prompts were answered
}

// serve starts a server with room for one prompt. If the handler returns false, the
// request hangs until its caller leaves.
func serve(t *testing.T, handle func(w http.ResponseWriter, isPrompt bool) (finish bool)) server {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if !handle(w, r.Method == http.MethodPost) {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(s.Close)
	return server{s.URL, 1}
}

// startGateway returns a function that sends a prompt, and gives up long before firstByte.
func startGateway(t *testing.T, limits times, servers ...server) (prompt func() string) {
	pool, err := newPool(servers, limits)
	require.NoError(t, err)
	gateway := httptest.NewServer(rotahttp.NewProxy(pool, rotahttp.HandlerConfig{Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { gateway.CloseClientConnections(); gateway.Close(); assert.NoError(t, pool.Close()) })
	return func() string {
		answer := make(chan string, 1)
		go func() { answer <- ask(gateway.URL) }()
		select {
		case text := <-answer:
			return text
		case <-time.After(20 * time.Second):
			require.FailNow(t, "the prompt is still waiting")
			return ""
		}
	}
}

func TestPromptLeavesAServerThatChecksHaveTakenDown(t *testing.T) {
	t.Parallel()
	var victim atomic.Int64 // the server that gets the first prompt hangs from then on
	var servers []server
	for number := int64(1); number <= 2; number++ {
		servers = append(servers, serve(t, func(w http.ResponseWriter, isPrompt bool) bool {
			if isPrompt {
				victim.CompareAndSwap(0, number)
			}
			if victim.Load() == number {
				return false
			}
			fmt.Fprint(w, "answer")
			return true
		}))
	}
	prompt := startGateway(t, times{longPrompt: time.Second, firstByte: 5 * time.Minute, nextToken: time.Minute, checkInterval: 100 * time.Millisecond}, servers...)
	assert.Equal(t, "answer", prompt())
}

func TestStalledStreamLosesItsPlace(t *testing.T) {
	t.Parallel()
	var prompts atomic.Int64
	only := serve(t, func(w http.ResponseWriter, isPrompt bool) bool {
		if isPrompt && prompts.Add(1) == 1 {
			fmt.Fprint(w, "first token")
			_ = http.NewResponseController(w).Flush()
			return false
		}
		fmt.Fprint(w, "answer")
		return true
	})
	prompt := startGateway(t, times{longPrompt: time.Second, firstByte: 5 * time.Minute, nextToken: 300 * time.Millisecond, checkInterval: time.Second}, only)
	assert.Equal(t, "first token", prompt())
	assert.Equal(t, "answer", prompt(), "the server's only place is free again")
}
