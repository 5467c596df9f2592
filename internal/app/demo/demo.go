// Package demo sends real HTTP requests through each policy and reports where
// they went.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/upstream"
)

const (
	clients  = 16
	requests = 2400 // for each policy
)

// Run prints a chart for each policy. It returns an error if a request failed
// or an ID was used twice.
func Run(ctx context.Context, out io.Writer) error {
	ids, err := snowflake.New(snowflake.Config{Worker: 1})
	if err != nil {
		return err
	}
	record := newLedger()
	fmt.Fprintf(out, "%d requests per policy from %d clients, through a reverse proxy.\n", requests, clients)
	fmt.Fprintln(out, "After a third of them E replaces A. After two thirds B is killed.")
	for _, policy := range upstream.Policies() {
		if err := round(ctx, policy, ids, record); err != nil {
			return err
		}
		record.chart(out, string(policy))
	}
	return record.verdict(out)
}

func round(ctx context.Context, policy upstream.Policy, ids *snowflake.Generator, record *ledger) error {
	var servers []*http.Server
	var members []upstream.Member[*url.URL]
	for _, name := range backendNames {
		backend := httptest.NewServer(record.backend(name))
		defer backend.Close()
		servers = append(servers, backend.Config)
		members = append(members, upstream.Member[*url.URL]{ID: name, Value: &url.URL{Scheme: "http", Host: backend.Listener.Addr().String()}})
	}
	cfg := rotahttp.Config{Group: upstream.Config[*url.URL]{Policy: policy}}
	if policy == upstream.Hash || policy == upstream.Consistent {
		cfg.Key = rotahttp.PathKey
	}
	transport, err := rotahttp.NewTransport(members[:4], cfg)
	if err != nil {
		return err
	}
	defer transport.Close()
	proxy := httptest.NewServer(rotahttp.NewProxy(transport, rotahttp.HandlerConfig{IDs: ids}))
	defer proxy.Close()

	var swapErr, killErr error
	record.failed += load(ctx, proxy.URL, func(request int64) {
		switch request {
		case requests / 3:
			swapErr = transport.Group().Update(members[1:])
		case requests * 2 / 3:
			killErr = servers[1].Close()
		}
	})
	return errors.Join(swapErr, killErr, context.Cause(ctx))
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
