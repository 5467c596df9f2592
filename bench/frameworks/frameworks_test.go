package frameworks

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

type framework func(*testing.T, *rotahttp.Transport) http.Handler

func proxy(transport *rotahttp.Transport) http.Handler {
	return rotahttp.NewProxy(transport, rotahttp.HandlerConfig{Logger: slog.New(slog.DiscardHandler)})
}

func behindGin(_ *testing.T, transport *rotahttp.Transport) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(gin.RecoveryWithWriter(nil))
	router.Any("/*path", gin.WrapH(proxy(transport)))
	return router
}

func behindEcho(_ *testing.T, transport *rotahttp.Transport) http.Handler {
	router := echo.New()
	router.Use(middleware.Recover())
	router.Any("/*", echo.WrapHandler(proxy(transport)))
	return router
}

func underCaddy(t *testing.T, transport *rotahttp.Transport) http.Handler {
	silent := &caddy.CustomLog{BaseLog: caddy.BaseLog{WriterRaw: []byte(`{"output":"discard"}`)}}
	ctx, err := caddy.ProvisionContext(&caddy.Config{Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": silent}}})
	require.NoError(t, err)
	// The transport chooses the backend, so nothing dials this address.
	handler := &reverseproxy.Handler{Transport: transport, Upstreams: reverseproxy.UpstreamPool{{Dial: "backends.invalid:80"}}}
	require.NoError(t, handler.Provision(ctx))
	t.Cleanup(func() { _ = handler.Cleanup() }) // it fails for a tunnel that is just closing
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handler.ServeHTTP(w, caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, new(caddyhttp.Server)), nil); err != nil {
			w.WriteHeader(caddyhttp.Error(http.StatusInternalServerError, err).StatusCode)
		}
	})
}

// A gateway is a framework's server, with one backend.
type gateway struct {
	*httptest.Server
	t         *testing.T
	transport *rotahttp.Transport
}

func newGateway(t *testing.T, f framework, http2 bool, backend http.HandlerFunc) gateway {
	origin := httptest.NewServer(backend)
	t.Cleanup(origin.Close)
	members, err := rotahttp.Backends(origin.URL)
	require.NoError(t, err)
	transport, err := rotahttp.NewTransport(members, rotahttp.Config{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.Eventually(t, func() bool { return transport.Group().Stats()[0].InFlight == 0 }, 20*time.Second, time.Millisecond)
		assert.NoError(t, transport.Close())
	})
	server := httptest.NewUnstartedServer(http.MaxBytesHandler(f(t, transport), uploadLimit))
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	return gateway{server, t, transport}
}

const uploadLimit = 1000

// send takes headers as name, value.
func (g gateway) send(method, body string, headers ...string) *http.Response {
	ctx, cancel := context.WithTimeout(g.t.Context(), 20*time.Second)
	g.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, g.URL, strings.NewReader(body))
	require.NoError(g.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := g.Client().Do(request)
	require.NoError(g.t, err)
	g.t.Cleanup(func() { response.Body.Close() })
	return response
}

func eachFramework(t *testing.T, test func(*testing.T, framework)) {
	for name, f := range map[string]framework{"gin": behindGin, "echo": behindEcho, "Caddy": underCaddy} {
		t.Run(name, func(t *testing.T) { test(t, f) })
	}
}

func eachGateway(t *testing.T, backend http.HandlerFunc, test func(*testing.T, gateway)) {
	eachFramework(t, func(t *testing.T, f framework) {
		t.Run("HTTP1", func(t *testing.T) { test(t, newGateway(t, f, false, backend)) })
		t.Run("HTTP2", func(t *testing.T) { test(t, newGateway(t, f, true, backend)) })
	})
}

func TestWebSocketCarriesBytesBothWays(t *testing.T) {
	eachFramework(t, func(t *testing.T, f framework) {
		response := newGateway(t, f, false, func(w http.ResponseWriter, _ *http.Request) {
			if conn, buffered, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				defer conn.Close()
				fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
				line, _ := buffered.ReadString('\n')
				fmt.Fprint(conn, "got ", line)
			}
		}).send(http.MethodGet, "", "Connection", "Upgrade", "Upgrade", "websocket")
		require.Equal(t, http.StatusSwitchingProtocols, response.StatusCode)
		fmt.Fprintln(response.Body.(io.Writer), "hello")
		line, _ := bufio.NewReader(response.Body).ReadString('\n')
		assert.Equal(t, "got hello\n", line)
	})
}

func TestStreamArrivesAtOnceAndItsBreakIsVisible(t *testing.T) {
	seen := make(chan struct{}, 1)
	eachGateway(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the first half")
		w.(http.Flusher).Flush()
		select {
		case <-seen:
		case <-r.Context().Done():
		}
		panic(http.ErrAbortHandler)
	}, func(t *testing.T, g gateway) {
		body := bufio.NewReader(g.send(http.MethodGet, "").Body)
		line, _ := body.ReadString('\n')
		require.Equal(t, "the first half\n", line)
		seen <- struct{}{}
		_, err := io.ReadAll(body)
		assert.Error(t, err)
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestStatusAndTrailerSurviveInterimResponses(t *testing.T) {
	eachGateway(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "Reason")
		http.Error(w, "not stored", http.StatusUnprocessableEntity)
		w.Header().Set("Reason", "invalid")
	}, func(t *testing.T, g gateway) {
		g.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Hour
		response := g.send(http.MethodPost, "upload", "Expect", "100-continue")
		assert.Equal(t, http.StatusUnprocessableEntity, response.StatusCode)
		_, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, "invalid", response.Trailer.Get("Reason"))
	})
}

func TestBodyOverTheLimitBlamesNoBackend(t *testing.T) {
	eachGateway(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }, func(t *testing.T, g gateway) {
		status := g.send(http.MethodPost, strings.Repeat("x", uploadLimit+1)).StatusCode
		if !strings.Contains(t.Name(), "Caddy") { // which chooses its own status
			assert.Equal(t, http.StatusRequestEntityTooLarge, status)
		}
		assert.Zero(t, g.transport.Group().Stats()[0].Failures)
	})
}

// echo panics in Flush if the writer under its own has none.
func TestSlowDownloadBehindEchoAndAWriterThatCannotFlush(t *testing.T) {
	hidden := func(t *testing.T, transport *rotahttp.Transport) http.Handler {
		next := behindEcho(t, transport)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
	}
	text, err := io.ReadAll(newGateway(t, hidden, false, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "2")
		fmt.Fprint(w, "a")
		w.(http.Flusher).Flush()
		time.Sleep(100 * time.Millisecond) // the proxy flushes meanwhile
		fmt.Fprint(w, "b")
	}).send(http.MethodGet, "").Body)
	require.NoError(t, err)
	assert.Equal(t, "ab", string(text))
}
