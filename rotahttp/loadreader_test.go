package rotahttp_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

const formatField, jsonLoadField = "Endpoint-Load-Metrics-Format", "Endpoint-Load-Metrics-Json"

func shortestQueue() config { return config{Group: groupConfig{Policy: upstream.ShortestQueue}} }

// Of 100 requests to two backends, one that reports much more load gets fewer than this.
// With no reports it gets about 50.
const avoided = 30

// picksOfFirst sends 100 requests, and returns how many attempts the first backend got.
func (r *rig) picksOfFirst(method string, headers ...string) int {
	for range 100 {
		r.do(method, "", headers...)
	}
	return int(r.stat(0).Picks)
}

func TestGatewaysAvoidABackendThatAnotherHasFilled(t *testing.T) {
	t.Parallel()
	busy, idle := serve(t, reporting(holding)), serve(t, reporting(holding))
	other := newRig(t, members(busy), shortestQueue())
	for range 20 {
		open(t, other, "http://service/hold")
	}
	for range 3 {
		assert.Less(t, newRig(t, members(busy, idle), shortestQueue()).picksOfFirst("GET"), avoided)
	}
}

func TestReportsAreReadWhereverTheyCome(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		contentType string
		answer      func(w http.ResponseWriter, report string)
	}{
		"an error": {"text/plain", func(w http.ResponseWriter, report string) {
			w.Header().Set(loadField, report)
			w.WriteHeader(http.StatusNotImplemented)
		}},
		"a gRPC trailer": {"application/grpc", func(w http.ResponseWriter, report string) {
			fmt.Fprint(w, "x")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			w.Header().Set(http.TrailerPrefix+loadField, report)
		}},
		"a gRPC-Web trailer": {"application/grpc-web", func(w http.ResponseWriter, report string) {
			trailer := "grpc-status:0\r\nendpoint-load-metrics:" + report + "\r\n"
			fmt.Fprintf(w, "\x80\x00\x00\x00%c%s", len(trailer), trailer)
		}},
	} {
		backendWith := func(count int) *backend {
			return serveAs(t, "h2c", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				c.answer(w, loadText(count))
			})
		}
		r := newRig(t, members(backendWith(20), backendWith(1)), shortestQueue())
		assert.Less(t, r.picksOfFirst("POST", "Content-Type", c.contentType), avoided, name)
	}
}

// firstPicks returns how often the first backend is a new gateway's first choice, out of 20,
// when the backends report these counts to its checks.
func firstPicks(t *testing.T, first, second int) (picks int) {
	backendWith := func(count int) *backend {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(loadField, loadText(count)) })
	}
	list, cfg := members(backendWith(first), backendWith(second)), shortestQueue()
	cfg.HealthPath, cfg.Group.Check.Required, cfg.Group.Check.Interval = "/", true, time.Minute
	for range 20 {
		r := newRig(t, list, cfg)
		eventually(t, func() bool { return r.stat(0).State == upstream.Healthy && r.stat(1).State == upstream.Healthy })
		// Stats shows a member as healthy a moment before the picker has it. These return only
		// when the picker has the current list.
		require.NoError(t, r.Group().Drain(list[1].ID))
		require.NoError(t, r.Group().Resume(list[1].ID))
		r.get()
		picks += int(r.stat(0).Picks)
	}
	return picks
}

func TestChecksBringReportsAndDoNotCountThemselves(t *testing.T) {
	t.Parallel()
	assert.Zero(t, firstPicks(t, 20, 1))
	assert.NotZero(t, firstPicks(t, 1, 0), "both are idle")
}

func TestBadReportsDoNoHarm(t *testing.T) {
	t.Parallel()
	for _, report := range []string{"", "BIN ?", "JSON {", loadText(-5), loadText("NaN"), loadText(1e300), loadText(strings.Repeat("0", 100_000))} {
		bad := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(loadField, report) })
		r := newRig(t, members(bad, serve(t, reporting(holding))), shortestQueue())
		assert.InDelta(t, 50, r.picksOfFirst("GET"), 35, "%.50s", report)
		assert.Zero(t, r.failures())
	}
}

func TestProxyPassesReportsOnOnlyUnderOtherPolicies(t *testing.T) {
	t.Parallel()
	b := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(loadField, loadText(1))
		w.Header().Set(binaryLoadField, "GAE")
		w.Header().Set(jsonLoadField, "JSON {}")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", loadField+", Checksum")
		fmt.Fprint(w, "x")
		w.Header().Set("Checksum", "1")
		w.Header().Set(http.TrailerPrefix+binaryLoadField, "GAE") // one that was not announced
		w.Header().Set(http.TrailerPrefix+jsonLoadField, "JSON {}")
	})
	// Each field is in the 103, the header and the trailer, and one is announced.
	for policy, want := range map[upstream.Policy]int{upstream.ShortestQueue: 0, upstream.LeastLoaded: 10} {
		client := newRig(t, members(b), config{Group: groupConfig{Policy: policy}}).dial("GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
		text, err := io.ReadAll(client.in)
		require.NoError(t, err)
		assert.Contains(t, string(text), "103 Early Hints")
		assert.Contains(t, string(text), "Checksum: 1")
		assert.Equal(t, want, strings.Count(string(text), ": TEXT")+strings.Count(string(text), ": GAE")+strings.Count(string(text), ": JSON")+
			strings.Count(string(text), "Trailer: "+loadField), "%s", text)
	}
}

// modelServer reports as vLLM does: only when it is asked, and with metrics of its own.
func modelServer(t *testing.T, waiting int) *backend {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(formatField) == "TEXT" {
			w.Header().Set(loadField, fmt.Sprintf("TEXT named_metrics.kv_cache_usage_perc=0.4, named_metrics.num_requests_waiting=%d.0", waiting))
		}
		fmt.Fprint(w, r.Header[formatField])
	})
}

func TestAnotherMetricIsAskedForAndRead(t *testing.T) {
	t.Parallel()
	cfg := shortestQueue()
	list := members(modelServer(t, 20), modelServer(t, 0))
	assert.Equal(t, "[]", newRig(t, list, cfg).get().text)

	cfg.LoadMetric = "num_requests_waiting"
	r := newRig(t, list, cfg)
	assert.Less(t, r.picksOfFirst("POST"), avoided)
	assert.Equal(t, "[TEXT]", r.get(formatField, "none").text)
	assert.Equal(t, "[JSON]", r.get(formatField, "JSON").text)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://service/", nil)
	require.NoError(t, err)
	response, err := r.RoundTrip(request)
	require.NoError(t, err)
	assert.Equal(t, "[TEXT]", readAll(t, response).text)
	assert.Empty(t, request.Header)
}

func TestEachKindOfMetricMovesWorkWhileStreamsAreOpen(t *testing.T) {
	t.Parallel()
	const engines = "TEXT named_metrics.num_requests_waiting=0.0, named_metrics.num_requests_waiting="
	for _, c := range []struct{ metric, field, busy, free string }{
		{"num_requests_waiting", loadField, engines + "8.0", engines + "0.0"},
		{"kv_cache_usage_perc", loadField, "TEXT named_metrics.kv_cache_usage_perc=0.45", "TEXT named_metrics.kv_cache_usage_perc=0.01"},
		{"cpu_utilization", jsonLoadField, `JSON {"cpu_utilization": 0.95}`, `JSON {"cpu_utilization": 0.05}`},
	} {
		backendWith := func(report string) *backend {
			return serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/hold" { // vLLM's streams have no report
					w.Header().Set(c.field, report)
				}
				holding(w, r)
			})
		}
		cfg := shortestQueue()
		cfg.LoadMetric = c.metric
		r := newRig(t, members(backendWith(c.busy), backendWith(c.free)), cfg)
		for range 20 {
			open(t, r, "http://service/hold")
		}
		assert.Less(t, r.picksOfFirst("GET")-10, avoided, c.metric)
	}
}

func TestMetricThatNoBackendSendsIsLogged(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	cfg := shortestQueue()
	cfg.LoadMetric, cfg.Logger = "num_waiting", slog.New(slog.NewTextHandler(&log, nil))
	client := http.Client{Transport: newRig(t, members(modelServer(t, 0)), cfg)}
	for range 200 {
		response, err := client.Get("http://service/")
		require.NoError(t, err)
		readAll(t, response)
	}
	assert.Contains(t, log.String(), "metric=named_metrics.num_waiting")
}

func TestReportLoadLeavesAReportInTheJSONField(t *testing.T) {
	t.Parallel()
	w := httptest.NewRecorder()
	reporting(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(jsonLoadField, "JSON {}") })(w, nil)
	assert.Empty(t, w.Header().Get(loadField))
}

func TestLoadMetricNeedsItsPolicy(t *testing.T) {
	t.Parallel()
	_, err := rotahttp.NewTransport(nil, config{LoadMetric: "waiting"})
	assert.ErrorContains(t, err, `needs the policy "shortest-queue"`)
}
