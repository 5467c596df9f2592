package rotagrpc_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rota/rota"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

func TestRefusedMessageBlamesNobodyInAnyLanguage(t *testing.T) {
	t.Parallel()
	for text, code := range map[string]codes.Code{
		"gRPC message exceeds maximum size 4194304: 5000000":             codes.ResourceExhausted,
		"Decompressed gRPC message exceeds maximum size 4194304":         codes.ResourceExhausted,
		"SERVER: Received message larger than max (5000000 vs. 4194304)": codes.ResourceExhausted,
		"Received message exceeds the maximum configured message size.":  codes.ResourceExhausted,
		"Exception deserializing request!":                               codes.Internal,
		"Invalid protobuf byte sequence":                                 codes.Internal,
	} {
		assert.Equal(t, upstream.Success, rotagrpc.OutcomeOf(status.Error(code, text)), text)
	}
	assert.Equal(t, upstream.Busy, rotagrpc.OutcomeOf(status.Error(codes.ResourceExhausted, "the queue is too large")))
}

func TestAnswerThatIsNotGRPCIsAFailure(t *testing.T) {
	t.Parallel()
	for code, failures := range map[int]uint64{200: 1, 302: 1, 404: 1, 500: 1, 413: 0} {
		page := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "a page", code) }, nil)
		c := following(t, newBalancer(t, rotagrpc.Config{}), newDirectory(urlList{page}).feed)
		// grpc-go tells the balancer of no error if the answer ends the call before its request is sent.
		for i := 0; i < 10 && (i == 0 || c.group.Stats()[0].Failures == 0); i++ {
			require.Error(t, c.call(time.Minute))
		}
		assert.Equal(t, failures, c.group.Stats()[0].Failures, code)
	}
}

func TestCallsThatCrossAGoAwayBlameNobody(t *testing.T) {
	t.Parallel()
	backends := []*backend{newBackend(t, 0), newBackend(t, 1)}
	c := following(t, newBalancer(t, rotagrpc.Config{}), newDirectory(urlList{backends[0].member, backends[1].member}).feed)
	var callers sync.WaitGroup
	var calls atomic.Int64
	for range 50 {
		callers.Go(func() {
			for range 40 {
				if n := calls.Add(1); n%200 == 0 {
					backends[n/200%2].retire.Store(true)
				}
				_ = c.call(time.Minute) // grpc-go sends a call again only once, and it may cross two
			}
		})
	}
	callers.Wait()
	assert.Greater(t, backends[0].opened.Load(), int64(1))
	assert.Zero(t, blame(c.group.Stats()))
}

func TestServiceConfigTimeoutCoversTheQueue(t *testing.T) {
	t.Parallel()
	cfg := rotagrpc.Config{ServiceConfig: `{"methodConfig": [{"name": [{"service": "grpc.health.v1.Health", "method": "Check"}], "timeout": "0.2s"}]}`}
	cfg.Group.MaxInFlight = 1
	c := balanced(t, cfg, serve(t, well))
	_, err := c.Watch(t.Context(), &health.HealthCheckRequest{}) // it keeps the only place
	require.NoError(t, err)
	began := time.Now()
	assert.Equal(t, codes.DeadlineExceeded, status.Code(c.call(10*time.Second)))
	assert.Less(t, time.Since(began), 5*time.Second)
}

func TestKeyThatThePolicyIgnoresIsLogged(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	cfg := rotagrpc.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Key: func(context.Context, string) rota.Key { return rota.NoKey }}
	newBalancer(t, cfg)
	assert.Empty(t, log.String())
	cfg.Group.Policy = upstream.PeakEWMA
	require.NoError(t, balanced(t, cfg, serve(t, well)).call(time.Minute))
	assert.Contains(t, log.String(), "ignores affinity keys")
}
