package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

type tally struct{ sent, timedOut, failedGets, failedPosts atomic.Int64 }

// client sends GETs and POSTs in turn, and gives up on some before the proxy does.
func (t *tally) client(ctx context.Context, url string) {
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	for post := false; ctx.Err() == nil; post = !post {
		time.Sleep(rand.N(100 * time.Millisecond))
		method, body, failed := http.MethodGet, "", &t.failedGets
		if post {
			method, body, failed = http.MethodPost, "order", &t.failedPosts
		}
		request, _ := http.NewRequest(method, url, strings.NewReader(body))
		t.sent.Add(1)
		client.Timeout = 700*time.Millisecond + rand.N(2*time.Second)
		response, err := client.Do(request)
		if os.IsTimeout(err) {
			failed = &t.timedOut
		}
		if err != nil {
			failed.Add(1)
			continue
		}
		_, _ = io.Copy(io.Discard, response.Body)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			failed.Add(1)
		}
	}
}

func (t *tally) String() string {
	return fmt.Sprintf("%d requests: %d given up, %d GETs and %d POSTs failed", t.sent.Load(), t.timedOut.Load(), t.failedGets.Load(), t.failedPosts.Load())
}

func (t *tally) judge() error {
	if lost := t.timedOut.Load() + t.failedGets.Load() + t.failedPosts.Load(); lost*50 > t.sent.Load() {
		return fmt.Errorf("%d of %d requests were lost, which is over 2%%", lost, t.sent.Load())
	}
	return nil
}
