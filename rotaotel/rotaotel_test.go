package rotaotel_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/rotaotel"
	"github.com/rota/rota/upstream"
)

// proxy returns a traced proxy. Each backend is the backup of the one before.
func proxy(cfg rotaotel.Config, hedge upstream.Hedge, handlers ...http.HandlerFunc) (http.Handler, func()) {
	var addresses []string
	var servers []*httptest.Server
	for i, handler := range handlers {
		servers = append(servers, httptest.NewServer(handler))
		addresses = append(addresses, servers[i].URL)
	}
	backends, _ := rotahttp.Backends(addresses...)
	for i := range backends {
		backends[i].Priority = i
	}
	transportConfig := rotahttp.Config{WrapAttempt: rotaotel.WrapAttempt(cfg)}
	transportConfig.Group.Hedge = hedge
	transport, err := rotahttp.NewTransport(backends, transportConfig)
	if err != nil {
		log.Fatal(err)
	}
	return rotaotel.Handler(rotahttp.NewProxy(transport, rotahttp.HandlerConfig{}), cfg), func() {
		_ = transport.Close()
		for _, server := range servers {
			server.Close()
		}
	}
}

func attributes(span trace.ReadOnlySpan) map[string]string {
	all := map[string]string{}
	for _, each := range span.Attributes() {
		all[string(each.Key)] = each.Value.String()
	}
	return all
}

func TestEachAttemptHasItsOwnSpanAndTraceparent(t *testing.T) {
	spans, reader, parents := tracetest.NewSpanRecorder(), metric.NewManualReader(), make(chan string, 2)
	answer := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			parents <- r.Header.Get("Traceparent")
			w.WriteHeader(status)
		}
	}
	handler, stop := proxy(rotaotel.Config{
		TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans)), MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)),
	}, upstream.Hedge{}, answer(503), answer(404))
	defer stop()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	request := httptest.NewRequest(http.MethodGet, "http://shop/a?secret", nil)
	request.Header.Set("Traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
	handler.ServeHTTP(httptest.NewRecorder(), request)

	ended := spans.Ended()
	require.Len(t, ended, 3)
	server := ended[2]
	assert.Equal(t, codes.Unset, server.Status().Code, "a 4xx is no error of the server")
	for _, attempt := range ended[:2] {
		assert.Equal(t, fmt.Sprintf("00-%s-%s-01", traceID, attempt.SpanContext().SpanID()), <-parents)
		assert.Equal(t, server.SpanContext().SpanID(), attempt.Parent().SpanID())
		assert.Equal(t, codes.Error, attempt.Status().Code)
	}
	assert.NotContains(t, attributes(ended[0]), "http.request.resend_count")
	assert.Subset(t, attributes(ended[1]), map[string]string{
		"http.request.resend_count": "1", "server.address": "shop", "network.peer.address": "127.0.0.1", "url.full": "http://shop/a", "error.type": "404",
	})

	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	counts := map[string]uint64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		for _, point := range m.Data.(metricdata.Histogram[float64]).DataPoints {
			counts[m.Name] += point.Count
			assert.False(t, point.Attributes.HasValue("http.request.resend_count"))
		}
	}
	assert.Equal(t, map[string]uint64{"http.client.request.duration": 2, "http.server.request.duration": 1}, counts)
}

func TestAttemptThatLosesToItsHedgeIsNoError(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	handler, stop := proxy(rotaotel.Config{TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans))},
		upstream.Hedge{Ratio: 1, Delay: 50 * time.Millisecond},
		func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-r.Context().Done()
			}
		}, func(http.ResponseWriter, *http.Request) {})
	defer stop()
	for range 40 { // earns the hedge budget
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	}
	spans.Reset()
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/slow", nil))
	require.Len(t, spans.Ended(), 3)
	assert.Equal(t, "true", attributes(spans.Ended()[0])["rota.hedge"])
	assert.Equal(t, codes.Unset, spans.Ended()[1].Status().Code)
}

func Example() {
	spans := tracetest.NewSpanRecorder()
	cfg := rotaotel.Config{TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans))}
	backend := httptest.NewServer(http.NotFoundHandler())
	defer backend.Close()

	backends, _ := rotahttp.Backends(backend.URL)
	transport, err := rotahttp.NewTransport(backends, rotahttp.Config{WrapAttempt: rotaotel.WrapAttempt(cfg)})
	if err != nil {
		panic(err)
	}
	defer transport.Close()
	handler := rotaotel.Handler(rotahttp.NewProxy(transport, rotahttp.HandlerConfig{}), cfg)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	for _, span := range spans.Ended() {
		fmt.Println(span.SpanKind(), span.Name())
	}
	// Output:
	// client GET
	// server GET
}

func TestBackendsOnUnixSocketsAreToldApart(t *testing.T) {
	spans, reader := tracetest.NewSpanRecorder(), metric.NewManualReader()
	backends, err := rotahttp.Backends("unix:/no/such/a.sock", "unix:/no/such/b c.sock")
	require.NoError(t, err)
	transport, err := rotahttp.NewTransport(backends, rotahttp.Config{WrapAttempt: rotaotel.WrapAttempt(rotaotel.Config{
		TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans)), MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)),
	})})
	require.NoError(t, err)
	defer transport.Close()
	_, err = (&http.Client{Transport: transport}).Get("http://shop/") //nolint:bodyclose // it fails
	require.Error(t, err)

	var peers, servers []string
	for _, span := range spans.Ended() {
		peers = append(peers, attributes(span)["network.peer.address"])
		assert.NotContains(t, attributes(span), "network.peer.port")
	}
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	for _, point := range data.ScopeMetrics[0].Metrics[0].Data.(metricdata.Histogram[float64]).DataPoints {
		address, _ := point.Attributes.Value("server.address")
		servers = append(servers, address.AsString())
	}
	want := []string{"/no/such/a.sock", "/no/such/b c.sock"}
	assert.ElementsMatch(t, want, peers)
	assert.ElementsMatch(t, want, servers)
}

func TestPeerAddressIsNeverAHostName(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	cfg := rotaotel.Config{TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans))}
	backend := httptest.NewServer(http.NotFoundHandler())
	defer backend.Close()
	backends, err := rotahttp.Backends(strings.Replace(backend.URL, "127.0.0.1", "localhost", 1))
	require.NoError(t, err)
	transport, err := rotahttp.NewTransport(backends, rotahttp.Config{WrapAttempt: rotaotel.WrapAttempt(cfg)})
	require.NoError(t, err)
	defer transport.Close()
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.RemoteAddr = "client.test:1234"
	rotaotel.Handler(rotahttp.NewProxy(transport, rotahttp.HandlerConfig{}), cfg).ServeHTTP(httptest.NewRecorder(), request)

	require.Len(t, spans.Ended(), 2)
	for _, span := range spans.Ended() {
		assert.NotContains(t, attributes(span), "network.peer.address")
		assert.NotContains(t, attributes(span), "network.peer.port")
	}
}
