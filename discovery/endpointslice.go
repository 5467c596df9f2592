package discovery

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"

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
		Conditions struct {
			Ready, Serving *bool // absent means true
			Terminating    bool
		}
	}
)

// membersOf merges a Service's slices.
func membersOf(byName map[string]endpointSlice, cfg KubernetesConfig) ([]upstream.Member[*url.URL], error) {
	byFamily := map[string]map[string]upstream.Member[*url.URL]{"IPv4": {}, "IPv6": {}}
	var portNames []string
	foundPort := false
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		slice := byName[name]
		ports := slices.DeleteFunc(slices.Clone(slice.Ports), func(p slicePort) bool { return cmp.Or(p.Protocol, "TCP") != "TCP" || p.Port == 0 })
		for _, port := range slice.Ports {
			portNames = append(portNames, port.Name)
		}
		i := slices.IndexFunc(ports, func(p slicePort) bool { return p.Name == cfg.Port || cfg.Port == "" && len(ports) == 1 })
		if members := byFamily[slice.AddressType]; i >= 0 && members != nil {
			addEndpoints(members, slice.Endpoints, ports[i], cfg.Scheme)
		}
		foundPort = foundPort || i >= 0
	}
	if !foundPort && len(portNames) > 0 {
		slices.Sort(portNames)
		return nil, fmt.Errorf("it has no TCP port named %q; its ports are named %q", cfg.Port, slices.Compact(portNames))
	}

	// With both families, each pod is listed twice.
	chosen := byFamily["IPv4"]
	if ipv6 := byFamily["IPv6"]; len(chosen) == 0 || cfg.PreferIPv6 && len(ipv6) > 0 {
		chosen = ipv6
	}
	members := distinct(slices.Collect(maps.Values(chosen)))
	if !slices.ContainsFunc(members, func(m upstream.Member[*url.URL]) bool { return !m.Draining }) {
		for i := range members { // a pod that is shutting down is better than none
			members[i].Draining = false
		}
	}
	return members, nil
}

// addEndpoints adds the ready pods, and as draining those that terminate but still serve.
func addEndpoints(members map[string]upstream.Member[*url.URL], endpoints []sliceEndpoint, port slicePort, scheme string) {
	byAppProtocol := map[string]string{"kubernetes.io/h2c": "h2c", "grpc": "h2c", "https": "https", "kubernetes.io/wss": "https"}
	scheme = cmp.Or(scheme, byAppProtocol[port.AppProtocol], "http")
	for _, e := range endpoints {
		c := e.Conditions
		ready, serving := c.Ready == nil || *c.Ready, c.Serving == nil || *c.Serving
		if len(e.Addresses) == 0 || !ready && (!serving || !c.Terminating) {
			continue
		}
		ip, err := netip.ParseAddr(e.Addresses[0])
		if err != nil {
			continue // the API server refuses these
		}
		m := address.Member(&url.URL{Scheme: scheme, Host: netip.AddrPortFrom(ip, port.Port).String()})
		m.Zone, m.Draining = e.Zone, !ready
		if earlier, listed := members[m.ID]; !listed || earlier.Draining { // a pod can be in two slices for a moment
			members[m.ID] = m
		}
	}
}
