package rotahttp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/upstream"
)

func TestOwnErrorsCarryTheIDAndNoAddress(t *testing.T) {
	t.Parallel()
	full := newRig(t, members(serve(t, stall)), config{
		ResponseTimeout: 20 * time.Millisecond, Group: groupConfig{MaxInFlight: 1}, LongPoll: func(*http.Request) bool { return true },
	})
	full.dial(plainGet)
	full.awaitInFlight(1)
	for r, status := range map[*rig]int{newRig(t, members(dead(t)), config{}): 502, newRig(t, nil, config{}): 503, full: 503} {
		got := r.get()
		id := got.Header.Get("X-Request-Id")
		assert.Equal(t, fmt.Sprintf("%d %s\nRequest ID: %s\n", status, http.StatusText(status), id), got.text)
		assert.Equal(t, status, got.StatusCode)
		r.log.await(t, `"request failed" id=`+id)
	}
}

func TestForwardedHeadersAreBelievedOnlyFromTrustedProxies(t *testing.T) {
	t.Parallel()
	b := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Real-Ip", "X_Forwarded_For"} {
			fmt.Fprint(w, r.Header.Get(name), "|")
		}
	})
	claims := []string{"X-Forwarded-For", "192.0.2.1, 192.0.2.2", "X-Forwarded-For", "10.0.0.1", "X-Forwarded-Proto", "https",
		"X-Forwarded-Port", "443", "X-Real-Ip", "192.0.2.1", "X_Forwarded_For", "x"}
	wary := newRig(t, members(b), config{})
	assert.Equal(t, "127.0.0.1|http||||", wary.get(claims...).text)
	wary.log.await(t, "client=127.0.0.1")

	behind := newRig(t, members(b), config{}, func(cfg *rotahttp.HandlerConfig) {
		cfg.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("10.0.0.0/8")}
	})
	assert.Equal(t, "192.0.2.1, 192.0.2.2, 10.0.0.1, 127.0.0.1|https|443|192.0.2.1||", behind.get(claims...).text)
	behind.log.await(t, "client=192.0.2.2")
}

func TestKeys(t *testing.T) {
	t.Parallel()
	r := httptest.NewRequest(http.MethodGet, "http://shop/a%20b?user=ann", nil)
	r.Header = http.Header{"X-Tenant": {"acme"}, "Cookie": {"a=1; session=s1"}}
	for want, key := range map[string]func(*http.Request) rota.Key{
		"acme": rotahttp.HeaderKey("x-tenant"), "shop": rotahttp.HeaderKey("host"), "s1": rotahttp.CookieKey("session"),
		"": rotahttp.CookieKey("none"), "ann": rotahttp.QueryKey("user"), "/a b": rotahttp.PathKey, "192.0.2.1": rotahttp.ClientKey,
	} {
		assert.Equal(t, rota.StringKey(want), key(r), want)
	}

	sticky := newRig(t, members(serve(t, echo), serve(t, echo)), config{Key: rotahttp.ClientKey})
	for range 20 {
		sticky.get()
	}
	assert.Zero(t, min(sticky.stat(0).Picks, sticky.stat(1).Picks))
}

// idOf returns the ID that the middleware gives a request, the same in every place.
func idOf(t *testing.T, cfg rotahttp.HandlerConfig, inbound ...string) string {
	var log syncBuffer
	cfg.AccessLog = log.logger()
	request, response := httptest.NewRequest(http.MethodGet, "/a%0Ab?secret", nil), httptest.NewRecorder()
	request.Header["X-Request-Id"] = inbound
	rotahttp.WithRequestID(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, []string{rotahttp.RequestID(r.Context())}, r.Header["X-Request-Id"])
		fmt.Fprint(w, rotahttp.RequestID(r.Context()))
	}), cfg).ServeHTTP(response, request)
	id := response.Body.String()
	assert.Equal(t, id, response.Result().Header.Get("X-Request-Id"))
	assert.Equal(t, inbound, request.Header["X-Request-Id"], "the caller's request is left alone")
	log.await(t, "id="+id+" client=192.0.2.1 method=GET path=/a%0Ab status=200")
	return id
}

func TestInboundIDIsKeptOnlyIfAllowedShortAndPrintable(t *testing.T) {
	t.Parallel()
	keep := rotahttp.HandlerConfig{KeepInboundID: true}
	assert.Equal(t, "abc-1", idOf(t, keep, "abc-1"))
	assert.Regexp(t, `^\d{18,19}$`, idOf(t, rotahttp.HandlerConfig{}, "abc-1"))
	for _, bad := range [][]string{nil, {""}, {"a b"}, {"a\x1b"}, {"é"}, {strings.Repeat("a", 129)}, {"a", "b"}} {
		assert.Regexp(t, `^\d{18,19}$`, idOf(t, keep, bad...))
	}
}

func TestFailedGeneratorGivesARandomIDAndIsReported(t *testing.T) {
	t.Parallel()
	ids, err := snowflake.New(snowflake.Config{})
	require.NoError(t, err)
	require.NoError(t, ids.Close())
	var log syncBuffer
	assert.Regexp(t, `^random-\w{26}$`, idOf(t, rotahttp.HandlerConfig{IDs: ids, Logger: log.logger()}))
	log.await(t, "the generator is closed")
}

func TestBadConfigNamesTheCause(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]config{
		"ignores affinity keys": {Key: rotahttp.PathKey, Group: groupConfig{Policy: upstream.Weighted}},
		"such as /healthz":      {HealthPath: "healthz"},
		"DialTimeout -1ns":      {DialTimeout: -1},
		"unknown policy":        {Key: rotahttp.PathKey, Group: groupConfig{Policy: "best"}},
	} {
		_, err := rotahttp.NewTransport(nil, cfg)
		assert.ErrorContains(t, err, want)
	}
	for _, u := range []*url.URL{nil, {Scheme: "http", Host: "a", Path: "/api"}, {Scheme: "ftp", Host: "a"}} {
		_, err := rotahttp.NewTransport([]member{{ID: "a", Value: u}}, config{})
		assert.ErrorContains(t, err, "with no path")
	}
}

func TestStatusShowsRecentSharesAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		list := []upstream.Member[int]{{ID: "<script>", Weight: 3}, {ID: "b"}}
		group, err := upstream.New(list, upstream.Config[int]{})
		require.NoError(t, err)
		defer group.Close()
		handler := rotahttp.StatusHandler(group)
		show := func(path string) string {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
			return response.Body.String()
		}
		shareAfterTraffic := func() float64 {
			for range 100 {
				lease, err := group.TryAcquire(rota.NoKey)
				require.NoError(t, err)
				lease.Done(upstream.Success)
			}
			time.Sleep(6 * time.Second)
			var report struct {
				Backends []struct {
					State upstream.State
					Share float64 `json:"share_percent"`
				}
			}
			require.NoError(t, json.Unmarshal([]byte(show("/status.json")), &report))
			assert.Equal(t, upstream.Healthy, report.Backends[1].State)
			return report.Backends[0].Share
		}
		assert.InDelta(t, 75, shareAfterTraffic(), 0)
		list[0].Draining = true
		require.NoError(t, group.Update(list))
		assert.Zero(t, shareAfterTraffic())
		assert.Regexp(t, `(?s)1 of 2 backends healthy.*&lt;script&gt;.*draining.*set to drain`, show("/"))
	})
}

func TestHandlersShareOneDefaultGenerator(t *testing.T) {
	t.Parallel()
	var last snowflake.ID
	for range 200 {
		w := httptest.NewRecorder()
		rotahttp.WithRequestID(http.NotFoundHandler(), handlerConfig{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		id, err := strconv.ParseInt(w.Header().Get("X-Request-Id"), 10, 64)
		require.NoError(t, err)
		require.Greater(t, snowflake.ID(id), last)
		last = snowflake.ID(id)
	}
}
