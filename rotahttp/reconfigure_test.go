package rotahttp_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func countingDial(dials *atomic.Int64) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}

func TestReconfigureUnderLoadFailsNoRequest(t *testing.T) {
	t.Parallel()
	secure := serveAs(t, "https", echo)
	backends := []*backend{serve(t, echo), serveAs(t, "h2c", echo), secure, serve(t, echo)}
	roots := secure.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	configs := []config{
		{TLS: &tls.Config{RootCAs: roots}},
		{TLS: &tls.Config{RootCAs: roots}, HealthPath: "/", Group: groupConfig{Policy: upstream.ShortestQueue, MaxInFlight: 1}},
		{TLS: &tls.Config{RootCAs: roots}, Key: rotahttp.PathKey, IdleTimeout: time.Minute, Group: groupConfig{Hedge: upstream.Hedge{Ratio: 0.5}}},
	}
	r := newRig(t, members(backends...), configs[0], func(c *handlerConfig) { c.StickyCookie = "s" })
	require.NoError(t, r.Group().Drain("3"))
	var clients sync.WaitGroup
	var finished atomic.Int64
	for range 6 {
		clients.Go(func() {
			defer finished.Add(1)
			for range 60 {
				assert.Equal(t, "hello", r.do(http.MethodPost, "hello").text)
				status, err := fetch(r.With(except("0")), http.MethodGet, "http://service/", "")
				assert.NoError(t, err)
				assert.Equal(t, 200, status)
			}
		})
	}
	for i := 0; finished.Load() < 6; i++ {
		assert.NoError(t, r.Reconfigure(configs[i%len(configs)]))
		time.Sleep(5 * time.Millisecond)
	}
	clients.Wait()
	assert.Zero(t, r.failures())
	assert.Zero(t, r.stat(3).Picks)
	r.CloseIdleConnections()
	require.NoError(t, r.Close())
	for _, b := range backends {
		eventually(t, func() bool { return b.open.Load() == 0 })
	}
}

func TestReconfigureKeepsTheConnectionsThatStillFit(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "h2c"} {
		var first, second atomic.Int64
		b, cfg := serveAs(t, scheme, echo), config{Dial: countingDial(&first), TLS: new(tls.Config)}
		r := newRig(t, members(b), cfg)
		for _, edit := range []func(){func() {}, func() {}, func() { cfg.ResponseTimeout = time.Hour }, func() { cfg.Dial = countingDial(&second) }} {
			edit()
			require.NoError(t, r.Reconfigure(cfg))
			statusOf(t, r)
		}
		assert.Equal(t, [2]int64{1, 0}, [2]int64{first.Load(), second.Load()})
		eventually(t, func() bool { // an HTTP/2 connection is idle only a moment after its response
			r.CloseIdleConnections()
			return b.open.Load() == 0
		})
		statusOf(t, r)
		assert.EqualValues(t, 1, second.Load())

		cfg.TLS = new(tls.Config)
		require.NoError(t, r.Reconfigure(cfg))
		eventually(t, func() bool { return b.open.Load() == 0 })
		statusOf(t, r)
		statusOf(t, r)
		assert.EqualValues(t, 2, second.Load())
	}
}

func TestRefusedConfigChangesNothing(t *testing.T) {
	t.Parallel()
	list := inOrder(serve(t, answer(200)))
	r := newRig(t, append(list, member{ID: "s", Priority: 1, Value: &url.URL{Scheme: "unix", Path: t.TempDir() + "/s"}}), config{})
	for cause, cfg := range map[string]config{
		"negative":    {Timeout: -1},
		"is a socket": {Base: new(http.Transport)},
		"no-such":     {Group: groupConfig{Policy: "no-such"}},
		"health path": {HealthPath: "healthz"},
	} {
		cfg.Failed = func(*http.Response) bool { return true }
		assert.ErrorContains(t, r.Reconfigure(cfg), cause)
		assert.Equal(t, 200, r.get().StatusCode)
	}
	assert.Zero(t, r.failures())
	assert.ErrorContains(t, r.Group().Reconfigure(groupConfig{}), "on the transport")
	require.NoError(t, r.Close())
	assert.ErrorIs(t, r.Reconfigure(config{}), upstream.ErrClosed)
}

func TestEverythingFollowsReconfigure(t *testing.T) {
	t.Parallel()
	var checks, wrapped, asked atomic.Int64
	b := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" {
			checks.Add(1)
		} else if r.Header.Get("Endpoint-Load-Metrics-Format") != "" {
			asked.Add(1)
		}
	})
	r := newRig(t, members(b), config{}, func(c *handlerConfig) { c.StickyCookie = "s" })
	route := r.With(rules{Timeout: time.Minute})
	zoneTag := func() string { return strings.Split(r.get().Cookies()[1].Value, ".")[2] }
	before := zoneTag()
	require.Equal(t, before, zoneTag())

	require.NoError(t, route.Reconfigure(config{
		HealthPath: "/healthz", LoadMetric: "waiting", Group: groupConfig{Zone: "east", Policy: upstream.ShortestQueue},
		WrapAttempt: func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(r *http.Request) (*http.Response, error) { wrapped.Add(1); return next.RoundTrip(r) })
		},
	}))
	assert.NotEqual(t, before, zoneTag())
	statusOf(t, route)
	assert.Equal(t, [2]int64{2, 2}, [2]int64{wrapped.Load(), asked.Load()})
	eventually(t, func() bool { return checks.Load() > 0 })

	require.NoError(t, r.Reconfigure(config{Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusTeapot}, nil
	})}))
	assert.Equal(t, http.StatusTeapot, statusOf(t, route))
}

func TestRetryBufferTotalFollowsReconfigure(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(serve(t, answer(503)), serve(t, answer(200))), config{})
	for total, want := range map[int]int{1: 503, 0: 200} {
		require.NoError(t, r.Reconfigure(config{RetryBufferTotal: total}))
		assert.Equal(t, want, r.do(http.MethodPut, strings.Repeat("x", 30_000)).StatusCode)
	}
}
