package gateway

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

// refuseLoop catches the easy mistake of naming the proxy's own port as a backend.
// A longer loop is ended by the Via header.
func refuseLoop(backends []upstream.Member[*url.URL], own netip.AddrPort) error {
	for _, backend := range backends {
		at, err := netip.ParseAddrPort(strings.Replace(backend.Value.Host, "localhost:", "127.0.0.1:", 1))
		if err == nil && at.Port() == own.Port() && reaches(at.Addr(), own.Addr().Unmap()) {
			return fmt.Errorf("backend %s is the proxy's own address; listen on another port", backend.ID)
		}
	}
	return nil
}

// reaches reports whether a connection to addr arrives at a listener on own.
func reaches(addr, own netip.Addr) bool {
	if !own.IsUnspecified() {
		return addr == own || addr.IsUnspecified() && own.IsLoopback()
	}
	local, _ := net.InterfaceAddrs()
	return addr.IsLoopback() || addr.IsUnspecified() || slices.ContainsFunc(local, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

// withoutLoops makes a reading fail if it names the proxy itself.
func withoutLoops(source discovery.Source[*url.URL], own netip.AddrPort) discovery.Source[*url.URL] {
	return func(ctx context.Context) ([]upstream.Member[*url.URL], error) {
		backends, err := source(ctx)
		if err != nil {
			return nil, err
		}
		return backends, refuseLoop(backends, own)
	}
}
