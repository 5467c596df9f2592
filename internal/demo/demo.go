// Package demo sends real HTTP requests through each picker and reports where
// they went.
package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/rota/rota"
	"github.com/rota/rota/snowflake"
)

const (
	clients  = 16
	requests = 2400 // for each picker
)

// Run prints a chart for each picker. It returns an error if a request failed
// or an ID was used twice.
func Run(ctx context.Context, out io.Writer) error {
	ids, err := snowflake.New(snowflake.Config{})
	if err != nil {
		return err
	}
	record := newLedger()
	var backends []*url.URL
	for _, name := range backendNames {
		server := httptest.NewServer(record.backend(name))
		defer server.Close()
		backends = append(backends, &url.URL{Scheme: "http", Host: server.Listener.Addr().String()})
	}
	before, after := backends[:4], backends[1:]

	fmt.Fprintf(out, "%d requests per picker from %d clients. Halfway, E replaces A.\n", requests, clients)
	for _, round := range []struct {
		name   string
		picker rota.Picker[*url.URL]
	}{
		{"mutex", rota.NewMutex(before)},
		{"atomic", rota.NewAtomic(before)},
		{"pow2", rota.NewPow2(before)},
		{"sharded", rota.NewSharded(before)},
		{"hash", rota.NewHash(before)},
	} {
		transport := &http.Transport{MaxIdleConnsPerHost: clients}
		proxy := httptest.NewServer(newProxy(round.picker, ids, transport))
		record.failed += load(ctx, proxy.URL, func(request int64) {
			if request == requests/2 {
				round.picker.Update(after)
			}
		})
		proxy.Close()
		transport.CloseIdleConnections()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		record.chart(out, round.name)
	}
	return record.verdict(out)
}

func newProxy(picker rota.Picker[*url.URL], ids *snowflake.Generator, transport http.RoundTripper) http.Handler {
	return &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		// After an error the request has no URL or no ID, and is counted as failed.
		if backend, err := picker.Pick(rota.StringKey(r.In.URL.Path)); err == nil {
			r.SetURL(backend)
		}
		if id, err := ids.Next(); err == nil {
			r.Out.Header.Set("X-Request-Id", id.String())
		}
	}}
}

// load sends the requests, calling before ahead of each, and counts the failures.
func load(ctx context.Context, proxy string, before func(request int64)) int {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	var sent, failed atomic.Int64
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			for n := sent.Add(1); n <= requests && ctx.Err() == nil; n = sent.Add(1) {
				before(n)
				if !succeeds(ctx, client, proxy+"/users/"+strconv.FormatInt(n, 10)) {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(failed.Load())
}

func succeeds(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusNoContent
}
