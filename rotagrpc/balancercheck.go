package rotagrpc

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A balancerCheck fails a call whose connection was chosen by another balancer. Any service
// config replaces ours as a whole, and grpc-go then sends every call to one server.
//
// A client does not say which balancer it has, and an interceptor would learn of it only after
// the call was sent. Credentials are asked for between the pick and the sending, so the check
// has their form. It adds nothing to a call, and the user's own credentials still apply.
type balancerCheck struct{}

func (balancerCheck) RequireTransportSecurity() bool { return false }

func (balancerCheck) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if c, ok := ctx.Value(callKey{}).(*call); ok && !c.picked.Load() {
		return nil, status.Error(codes.Internal, `rotagrpc: a service config has replaced rota's balancer; `+
			`move the one in grpc.WithDefaultServiceConfig to Config.ServiceConfig, `+
			`and give one from the resolver "loadBalancingConfig": [{"`+Name+`": {}}] or turn it off with grpc.WithDisableServiceConfig`)
	}
	return nil, nil
}
