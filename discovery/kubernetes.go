package discovery

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream"
)

// KubernetesConfig names a Service, and says how to reach the API server.
type KubernetesConfig struct {
	Namespace, Service string // in a pod, Namespace may be "" for the pod's own
	Port               string // the Service port's name; "" if it has only one

	Server    string       // the API server's URL; "" is the pod's own cluster and credentials
	Client    *http.Client // for Server; nil means http.DefaultClient
	TokenFile string       // for Server: a bearer token, read again for each request

	// Scheme is http, https or h2c. "" follows the port's appProtocol, or else is http.
	Scheme string
	// PreferIPv6 chooses the family for a Service that has both. In a pod whose API
	// server has an IPv6 address, that is the default.
	PreferIPv6 bool
	// IDByPodName makes a member's ID "NAMESPACE/POD" in place of its URL, so that keys
	// stay with a StatefulSet's pod when it gets a new address. An endpoint that names
	// no pod keeps its URL.
	IDByPodName bool
}

// Kubernetes watches a Service's EndpointSlices. It needs the verbs list and watch on
// endpointslices in the API group discovery.k8s.io.
//
// A ready pod is a member, in the zone of its node and with its UID as Instance. If it
// stops being ready it stays listed, with both NotReady and Draining set. A terminating
// pod drains, unless no pod is ready. A Service with no pods gives an empty list, and
// one whose pods cannot be used gives an error.
//
// The feed waits as long as a busy API server asks. It fails if a request gets no answer
// in time, and then closes that request's connection, which Client may share with others.
//
// Pods cannot be used with a wrong Port or targetPort, several ports and no Port, no port at
// all, or only FQDN slices. A Service with no pods lists no ports, so that shows only with the
// first pod. A pod that has never been ready is not listed. Retry-After is obeyed for up to
// about 5 minutes. The token is read again for each request.
func Kubernetes(cfg KubernetesConfig) Feed[*url.URL] {
	past := new(serviceHistory)
	return func(ctx context.Context, publish func([]upstream.Member[*url.URL]) error) error {
		api, err := newAPIClient(cfg)
		named := func(err error) error {
			return fmt.Errorf("discovery: the Service %s/%s: %w", api.cfg.Namespace, cfg.Service, redact.Error(err))
		}
		if err == nil {
			defer api.close()
			err = (&sliceWatch{api: api, publish: publish, past: past, named: named}).run(ctx)
		}
		return named(err)
	}
}
