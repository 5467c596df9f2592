package rotahttp

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/base/exhausted"
	"github.com/rota/rota/rotahttp/internal/connect"
	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

// nothing is a wire client that answers at once.
type nothing struct{ wire.Client }

func (nothing) Close() {}

func (n nothing) Do(x *wire.Exchange) wire.Result {
	response, _ := n.RoundTrip(x.Request)
	return wire.Result{Response: response}
}

type emptyBody struct{}

func (emptyBody) Read([]byte) (int, error) { return 0, io.EOF }
func (emptyBody) Close() error             { return nil }

func (nothing) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body)
		r.Body.Close()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: emptyBody{}, Request: r}, nil
}

// transportOverNothing returns a transport whose backends answer at once, with no connections.
func transportOverNothing(b testing.TB) *Transport {
	backends, err := Backends("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3", "127.0.0.1:4")
	require.NoError(b, err)
	t, err := NewTransport(backends, Config{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, t.Close()) })
	t.clients = connect.NewClients(func(*url.URL) (wire.Client, error) { return nothing{}, nil })
	t.shared = send.NewShared(t.clients)
	t.shared.SetRetryBufferTotal(64 << 20)
	t.sender.Store(send.New(t.shared, t.sender.Load().Settings()))
	return t
}

func TestWithAddsAtMostOneAllocation(t *testing.T) {
	transport := transportOverNothing(t)
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	count := func(send func() (*http.Response, error)) float64 {
		return testing.AllocsPerRun(1000, func() {
			response, _ := send()
			response.Body.Close()
		})
	}
	only := func(_ *http.Request, m upstream.Member[*url.URL]) bool { return m.Value.Port() != "1" }
	plain := count(func() (*http.Response, error) { return transport.RoundTrip(request) })
	timed := count(func() (*http.Response, error) { return transport.With(Rules{Timeout: time.Hour}).RoundTrip(request) })
	limited := count(func() (*http.Response, error) { return transport.With(Rules{Only: only}).RoundTrip(request) })
	t.Logf("allocations: %v with no rules, %v with a timeout, %v with Only", plain, timed, limited)
	assert.LessOrEqual(t, timed, plain+1)
	assert.LessOrEqual(t, limited, plain+1)
}

// buffersSeen is an empty body that notes which buffers it is read into.
type buffersSeen map[*byte]bool

func (s buffersSeen) Read(p []byte) (int, error) { s[&p[0]] = true; return 0, io.EOF }
func (buffersSeen) Close() error                 { return nil }

func TestProxiesShareTheirBuffers(t *testing.T) {
	transport, seen := transportOverNothing(t), buffersSeen{}
	cfg := HandlerConfig{ModifyResponse: func(r *http.Response) error { r.Body, r.ContentLength = seen, -1; return nil }}
	for range 200 {
		NewProxy(transport, cfg).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	}
	assert.NotEmpty(t, seen)
	assert.Less(t, len(seen), 100) // under the race detector, a pool drops a quarter of what it gets
}

// BenchmarkTransport is what a Transport adds to the one beneath it.
func BenchmarkTransport(b *testing.B) {
	t := transportOverNothing(b)
	run := func(impl, method string, via http.RoundTripper) {
		b.Run("impl="+impl, func(b *testing.B) {
			request, err := http.NewRequestWithContext(b.Context(), method, "http://service/", nil)
			require.NoError(b, err)
			var text strings.Reader
			if method == http.MethodPost {
				request.Body, request.ContentLength = io.NopCloser(&text), 5
			}
			b.ReportAllocs()
			for b.Loop() {
				text.Reset("hello")
				response, err := via.RoundTrip(request)
				if err != nil {
					b.Fatal(err)
				}
				response.Body.Close()
			}
		})
	}
	run("GET", http.MethodGet, t)
	run("POST", http.MethodPost, t)
	run("floor:do-nothing-transport", http.MethodGet, nothing{})
}

// noClient is a response writer that keeps nothing.
type noClient http.Header

func (c noClient) Header() http.Header       { return http.Header(c) }
func (noClient) WriteHeader(int)             {}
func (noClient) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkProxy is the cost of a proxied request, without the server and the connections.
func BenchmarkProxy(b *testing.B) {
	for _, cookie := range []string{"", "backend"} {
		b.Run(fmt.Sprint("sticky=", cookie != ""), func(b *testing.B) {
			handler := NewProxy(transportOverNothing(b), HandlerConfig{StickyCookie: cookie})
			request, client := httptest.NewRequest(http.MethodGet, "/", nil), noClient{}
			handler.ServeHTTP(client, request)
			for _, cookie := range (&http.Response{Header: client.Header()}).Cookies() {
				request.AddCookie(cookie)
			}
			b.ReportAllocs()
			for b.Loop() {
				clear(client)
				handler.ServeHTTP(client, request)
			}
		})
	}
}

// BenchmarkPOSTByBackends shows that a request's memory does not grow with the group. Every
// backend is a name for one real server.
func BenchmarkPOSTByBackends(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	for _, count := range []int{10, 9000} {
		b.Run(fmt.Sprint("backends=", count), func(b *testing.B) {
			if count > exhausted.HalfOfFiles() {
				b.Skip("the limit on open files is too low")
			}
			backends := make([]upstream.Member[*url.URL], count)
			for i := range backends {
				backends[i] = upstream.Member[*url.URL]{ID: fmt.Sprint(i), Value: &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}}
			}
			t, err := NewTransport(backends, Config{IdleTimeout: time.Minute})
			require.NoError(b, err)
			defer t.Close()
			post := func() {
				response, err := (&http.Client{Transport: t}).Post("http://service/", "", strings.NewReader("hello"))
				require.NoError(b, err)
				response.Body.Close()
			}
			for range count {
				post() // opens the connections
			}
			b.ReportAllocs()
			for b.Loop() {
				post()
			}
		})
	}
}
