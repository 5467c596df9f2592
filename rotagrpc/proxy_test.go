package rotagrpc_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

// The HTTP proxy's handling of gRPC is tested here, because the root module has no grpc-go.

func proxied(t *testing.T, cfg rotahttp.Config, servers []*server) (client, *rotahttp.Transport) {
	var addresses []string
	for _, s := range servers {
		addresses = append(addresses, "h2c://"+s.address)
	}
	backends, err := rotahttp.Backends(addresses...)
	require.NoError(t, err)
	transport, err := rotahttp.NewTransport(backends, cfg)
	require.NoError(t, err)
	proxy := httptest.NewUnstartedServer(rotahttp.NewProxy(transport, rotahttp.HandlerConfig{Logger: slog.New(slog.DiscardHandler)}))
	proxy.Config.Protocols = new(http.Protocols)
	proxy.Config.Protocols.SetUnencryptedHTTP2(true)
	proxy.Start()
	t.Cleanup(func() { proxy.Close(); _ = transport.Close() })
	return dial(t, proxy.Listener.Addr().String()), transport
}

func TestProxyJudgesByGRPCStatus(t *testing.T) {
	t.Parallel()
	for code, ejected := range map[codes.Code]bool{codes.Unavailable: true, codes.ResourceExhausted: true, codes.NotFound: false} {
		c, transport := proxied(t, rotahttp.Config{}, serve(t, failing(code), well))
		for range 30 {
			assert.Contains(t, []codes.Code{codes.OK, code}, status.Code(c.call(time.Minute)))
		}
		assert.Equal(t, ejected, blame(transport.Group().Stats()) > 0, code)
	}
}

func TestProxyBlamesNobodyForTheCallersDeadline(t *testing.T) {
	t.Parallel()
	c, transport := proxied(t, rotahttp.Config{}, serve(t, taking(time.Hour)))
	for range 20 {
		assert.Equal(t, codes.DeadlineExceeded, status.Code(c.call(20*time.Millisecond)))
	}
	assert.Zero(t, blame(transport.Group().Stats()))
}

func TestProxyBlamesNobodyForAMalformedCall(t *testing.T) {
	t.Parallel()
	_, transport := proxied(t, rotahttp.Config{}, serve(t, well))
	const empty = "\x00\x00\x00\x00\x00"
	for _, c := range []struct{ body, timeout string }{
		{"\x00\x00\x00\x00\x02\xff\xff", "5S"}, {"", "5S"}, {"\x01\x00\x00\x00\x00", "5S"}, {empty + empty, "5S"}, {empty, "soon"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://service/grpc.health.v1.Health/Check", strings.NewReader(c.body))
		require.NoError(t, err)
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Timeout": {c.timeout}}
		response, err := transport.RoundTrip(request)
		require.NoError(t, err)
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		assert.Equal(t, "13", response.Header.Get("Grpc-Status"))
		assert.Zero(t, blame(transport.Group().Stats()), response.Header.Get("Grpc-Message"))
	}
}

func TestProxysOwnErrorsAreGRPCStatuses(t *testing.T) {
	t.Parallel()
	servers := serve(t, taking(time.Hour))
	c, _ := proxied(t, rotahttp.Config{ResponseTimeout: 300 * time.Millisecond}, servers)
	assert.Regexp(t, `code = DeadlineExceeded .* request ID \d+`, c.call(time.Minute))
	servers[0].Stop()
	_, err := c.Check(t.Context(), &health.HealthCheckRequest{})
	assert.Regexp(t, `code = Unavailable .* request ID \d+`, err)
}

func TestProxyChecksHealthOverGRPC(t *testing.T) {
	t.Parallel()
	cfg := rotahttp.Config{HealthGRPC: true}
	cfg.Group.Check.Interval, cfg.Group.Check.Timeout = 10*time.Millisecond, 10*time.Second
	_, good := proxied(t, cfg, serve(t, well))
	eventually(t, good.Group().Ready)
	cfg.HealthService = "sick"
	_, bad := proxied(t, cfg, serve(t, well))
	eventually(t, func() bool { return bad.Group().Stats()[0].State == upstream.Down })
	assert.Equal(t, "check failed: it is not serving", bad.Group().Stats()[0].Reason)
}
