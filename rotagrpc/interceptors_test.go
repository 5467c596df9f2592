package rotagrpc_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rota/rota"
	"github.com/rota/rota/rotagrpc"
	"github.com/rota/rota/upstream"
)

// These tests have an interceptor that comes after the balancer's.

// A marked call is the one that the interceptor acts on.
type marked struct{ grpc.EmptyCallOption }

// afterBalancer returns a client with one place and a queue of one. It gives marked calls to act.
func afterBalancer(t *testing.T, act func(invoke func() error) error) (client, *rotagrpc.Balancer) {
	var cfg rotagrpc.Config
	cfg.Group.MaxInFlight, cfg.Group.MaxQueue = 1, 1
	b := newBalancer(t, cfg)
	intercept := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		invoke := func() error { return next(ctx, method, request, reply, conn, opts...) }
		for _, option := range opts {
			if _, ok := option.(marked); ok {
				return act(invoke)
			}
		}
		return invoke()
	}
	c := dialAll(t, serve(t, taking(0)), append(b.DialOptions(), grpc.WithChainUnaryInterceptor(intercept))...)
	require.NoError(t, c.call(time.Minute))
	return c, b
}

func TestLaterInterceptorMayMakeACallOfItsOwn(t *testing.T) {
	t.Parallel()
	var c client
	c, _ = afterBalancer(t, func(invoke func() error) error {
		assert.NoError(t, c.call(10*time.Second))
		return invoke()
	})
	assert.NoError(t, c.call(time.Minute, marked{}))
}

func TestLaterInterceptorMayTryAgainAfterAFullQueue(t *testing.T) {
	t.Parallel()
	var b *rotagrpc.Balancer
	c, b := afterBalancer(t, func(invoke func() error) error {
		require.NoError(t, invoke())
		held, err := b.Group().Acquire(t.Context(), rota.NoKey)
		require.NoError(t, err)
		var waiter sync.WaitGroup
		waiter.Go(func() {
			l, _ := b.Group().Acquire(t.Context(), rota.NoKey)
			l.Done(upstream.Success)
		})
		eventually(t, func() bool { return b.Group().Totals().Queued == 1 })
		assert.Equal(t, codes.ResourceExhausted, status.Code(invoke()))
		held.Done(upstream.Success)
		waiter.Wait()
		return invoke()
	})
	assert.NoError(t, c.call(time.Minute, marked{}))
}
