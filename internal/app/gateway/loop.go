package gateway

import (
	"cmp"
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
// A longer loop is ended by the CDN-Loop header.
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

// discover starts the source or the feed, and refuses any list that names the proxy
// itself. With a fixed list it returns nil.
func discover(ctx context.Context, group *upstream.Group[*url.URL], cfg Config, own netip.AddrPort) (*discovery.Watcher, error) {
	type list = []upstream.Member[*url.URL]
	settings := discovery.Config{Interval: cfg.Interval, Logger: cfg.Log}
	switch {
	case cfg.Source != nil:
		return discovery.Watch(ctx, group, func(ctx context.Context) (list, error) {
			backends, err := cfg.Source(ctx)
			return backends, cmp.Or(err, refuseLoop(backends, own))
		}, settings)
	case cfg.Feed != nil:
		return discovery.Follow(ctx, group, func(ctx context.Context, publish func(list) error) error {
			return cfg.Feed(ctx, func(backends list) error {
				if err := refuseLoop(backends, own); err != nil {
					return err
				}
				return publish(backends)
			})
		}, settings)
	default:
		return nil, nil
	}
}
