package discovery

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/rota/rota/internal/protocol/address"
	"github.com/rota/rota/upstream"
)

// These are the parts of discovery.k8s.io/v1 that rota reads.
type (
	metadata      struct{ Name, ResourceVersion string }
	endpointSlice struct {
		Metadata    metadata
		AddressType string
		Ports       []slicePort
		Endpoints   []sliceEndpoint
	}
	slicePort struct {
		Name, Protocol, AppProtocol string
		Port                        uint16 // the pods' own, which can differ between slices
	}
	sliceEndpoint struct {
		Addresses  []string // only the first has a meaning
		Zone       string
		TargetRef  struct{ Name, UID string }
		Conditions struct {
			Ready, Serving *bool // absent means true
			Terminating    bool
		}
	}
)

// membersOf merges a Service's slices.
func membersOf(byName map[string]endpointSlice, cfg KubernetesConfig, past *serviceHistory) ([]upstream.Member[*url.URL], error) {
	var all []endpointSlice
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name])
	}
	usable, err := usableSlices(all, cfg.Port, past)
	if err != nil {
		return nil, err
	}
	byFamily := map[string]map[string]upstream.Member[*url.URL]{"IPv4": {}, "IPv6": {}}
	for _, slice := range usable {
		addEndpoints(byFamily[slice.AddressType], slice.Endpoints, slice.Ports[0], cfg)
	}
	past.dropNeverReady(byFamily["IPv4"], byFamily["IPv6"])

	// With both families, each pod is listed twice.
	chosen := byFamily["IPv4"]
	if ipv6 := byFamily["IPv6"]; len(chosen) == 0 || cfg.PreferIPv6 && len(ipv6) > 0 {
		chosen = ipv6
	}
	byID := make(map[string]upstream.Member[*url.URL], len(chosen))
	for _, m := range chosen {
		keepFitter(byID, m.ID, m)
	}
	return distinct(slices.Collect(maps.Values(byID))), nil
}

// useTerminating reports whether no pod is ready. If so, it ends the draining of those
// that are shutting down, which are better than none.
func useTerminating(members []upstream.Member[*url.URL]) bool {
	if slices.ContainsFunc(members, func(m upstream.Member[*url.URL]) bool { return !m.Draining }) {
		return false
	}
	for i, m := range members {
		members[i].Draining = m.NotReady
	}
	return true
}

// addEndpoints adds, by URL, every pod but those that terminate and no longer serve.
func addEndpoints(members map[string]upstream.Member[*url.URL], endpoints []sliceEndpoint, port slicePort, cfg KubernetesConfig) {
	byAppProtocol := map[string]string{"kubernetes.io/h2c": "h2c", "grpc": "h2c", "https": "https", "kubernetes.io/wss": "https"}
	scheme := cmp.Or(cfg.Scheme, byAppProtocol[strings.ToLower(port.AppProtocol)], "http")
	for _, e := range endpoints {
		c := e.Conditions
		ready, serving := c.Ready == nil || *c.Ready, c.Serving == nil || *c.Serving
		if len(e.Addresses) == 0 || !ready && !serving && c.Terminating {
			continue
		}
		ip, err := netip.ParseAddr(e.Addresses[0])
		if err != nil {
			continue // the API server refuses these
		}
		m := address.Member(&url.URL{Scheme: scheme, Host: netip.AddrPortFrom(ip, port.Port).String()})
		m.Zone, m.Instance, m.Draining, m.NotReady = e.Zone, e.TargetRef.UID, !ready, !ready && !c.Terminating
		if m.Name = e.TargetRef.Name; cfg.IDByPodName && m.Name != "" {
			m.ID = cfg.Namespace + "/" + m.Name
		}
		keepFitter(members, m.Value.String(), m)
	}
}

// keepFitter settles which of two listings a key has. A pod can be in two slices for a moment,
// and an old and a new pod can have one address or name. Their order can change, so it must not decide.
func keepFitter(members map[string]upstream.Member[*url.URL], key string, m upstream.Member[*url.URL]) {
	other, listed := members[key]
	if !listed || cmp.Or(cmp.Compare(unfitness(m), unfitness(other)), cmp.Compare(m.Instance, other.Instance), cmp.Compare(m.Value.Host, other.Value.Host)) < 0 {
		members[key] = m
	}
}

// unfitness orders members from the most able to take work.
func unfitness[T any](m upstream.Member[T]) int {
	switch {
	case m.NotReady:
		return 2
	case m.Draining:
		return 1
	default:
		return 0
	}
}
