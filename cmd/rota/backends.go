package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/internal/app/gateway"
	"github.com/rota/rota/rotahttp"
)

// backendFlags choose where the proxy's backends come from.
type backendFlags struct {
	file, dns, srv, server string
	interval               time.Duration
	kubernetes             kubernetesFlags
}

func addBackendFlags(flags *flag.FlagSet) *backendFlags {
	f := new(backendFlags)
	flags.StringVar(&f.file, "backends", "", "`file` that lists the backends, read again when it changes")
	flags.StringVar(&f.dns, "dns", "", "use each A and AAAA record of `[scheme://]name:port`")
	flags.StringVar(&f.srv, "srv", "", "use the SRV records of `[scheme://]name`")
	f.kubernetes.add(flags)
	flags.Func("dns-server", "`address` of the DNS server (default the system's)", func(text string) error {
		if net.ParseIP(text) != nil {
			text = net.JoinHostPort(text, "53")
		}
		return setAddress(&f.server)(text)
	})
	durationFlag(flags, &f.interval, "dns-interval", 5*time.Second, "between DNS lookups")
	return f
}

// serviceName finds example.com in https://example.com:443 or https://_https._tcp.example.com.
var serviceName = regexp.MustCompile(`^(?:\w+://)?(?:_[^.]*\.)*([^:/]*)`)

// serviceName returns "" unless the backends come from DNS or Kubernetes.
func (f *backendFlags) serviceName() string {
	if services := f.kubernetes.services; len(services) > 0 {
		return services[0].name + "." + services[0].namespace + ".svc"
	}
	return serviceName.FindStringSubmatch(f.dns + f.srv)[1]
}

func (f *backendFlags) apply(cfg *gateway.Config, urls []string) (err error) {
	sources := slices.DeleteFunc([]bool{f.file != "", f.dns != "", f.srv != "", len(f.kubernetes.services) > 0, len(urls) > 0}, func(given bool) bool { return !given })
	if len(sources) != 1 {
		return errors.New("name the backends in exactly one way: URLs, --backends, --dns or --srv, or --kubernetes")
	}
	if f.kubernetes.shared.IDByPodName && len(f.kubernetes.services) == 0 {
		return errors.New("--kubernetes-pod-names needs --kubernetes")
	}
	var resolver *net.Resolver
	if f.server != "" {
		resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, f.server)
		}}
	}
	switch {
	case len(urls) > 0:
		cfg.Backends, err = rotahttp.Backends(urls...)
		return err
	case len(f.kubernetes.services) > 0:
		cfg.Feed, err = f.kubernetes.feed(cfg.Transport.Group.Policy)
		return err
	case f.file != "":
		cfg.Source, cfg.Interval = discovery.File(f.file), time.Second
		return nil
	case f.dns != "":
		cfg.Source = discovery.DNS(f.dns, resolver)
	default:
		cfg.Source = discovery.SRV(f.srv, resolver)
	}
	cfg.Interval = f.interval
	return nil
}
