package rotagrpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/rotagrpc"
)

func TestDefaultServiceConfigThatReplacesTheBalancerFailsCallsUnsent(t *testing.T) {
	t.Parallel()
	servers := serve(t, well)
	c := balanced(t, rotagrpc.Config{}, servers, grpc.WithDefaultServiceConfig(`{}`))
	_, streamErr := c.Watch(t.Context(), &health.HealthCheckRequest{})
	for _, err := range []error{c.call(time.Minute), c.call(time.Minute, grpc.WaitForReady(true)), streamErr} {
		assert.Equal(t, codes.Internal, status.Code(err))
		assert.ErrorContains(t, err, "Config.ServiceConfig")
	}
	assert.Zero(t, servers[0].hits.Load())
}

func TestResolversServiceConfigMustNameTheBalancer(t *testing.T) {
	t.Parallel()
	list := manual.NewBuilderWithScheme("test")
	state := resolver.State{Addresses: []resolver.Address{{Addr: serve(t, well)[0].address}}}
	list.InitialState(state)
	c := dial(t, "test:///service", append(rotagrpc.DialOptions(rotagrpc.Config{}), grpc.WithResolvers(list))...)
	require.NoError(t, c.call(time.Minute))

	state.ServiceConfig = list.CC().ParseServiceConfig(`{}`)
	list.UpdateState(state)
	eventually(t, func() bool { return status.Code(c.call(time.Minute)) == codes.Internal })
	assert.ErrorContains(t, c.call(time.Minute), "replaced rota's balancer")

	state.ServiceConfig = list.CC().ParseServiceConfig(`{"loadBalancingConfig": [{"rota": {}}]}`)
	list.UpdateState(state)
	eventually(t, func() bool { return c.call(time.Minute) == nil })
}

// A token is credentials that send one field, which it names.
type token string

func (token) RequireTransportSecurity() bool { return false }

func (t token) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{string(t): "yes"}, nil
}

func TestUsersCredentialsAreStillSent(t *testing.T) {
	t.Parallel()
	c := balanced(t, rotagrpc.Config{}, serve(t, func(ctx context.Context) error {
		assert.Len(t, metadata.ValueFromIncomingContext(ctx, "of-client"), 1)
		assert.Len(t, metadata.ValueFromIncomingContext(ctx, "of-call"), 1)
		return nil
	}), grpc.WithPerRPCCredentials(token("of-client")))
	require.NoError(t, c.call(time.Minute, grpc.PerRPCCredentials(token("of-call"))))
}
