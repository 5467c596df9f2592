// Package gateway runs the reverse proxy of the rota command.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

// Config is everything that the command line decides.
type Config struct {
	Listen, Status string // Status may be ""

	Backends []upstream.Member[*url.URL]
	Source   discovery.Source[*url.URL] // in place of Backends
	Feed     discovery.Feed[*url.URL]   // likewise
	Interval time.Duration              // between its readings
	Reload   <-chan os.Signal           // asks for one now

	Transport rotahttp.Config
	Handler   rotahttp.HandlerConfig

	HeaderTimeout, ShutdownTimeout time.Duration
	MaxConnections                 int // of clients; 0 follows the limit on open files
	Log                            *slog.Logger
}

// Run serves until ctx ends, and then finishes the requests in flight.
func Run(ctx context.Context, cfg Config) error {
	if cfg.HeaderTimeout <= 0 || cfg.Handler.ClientTimeout <= 0 {
		return errors.New("HeaderTimeout and Handler.ClientTimeout must be above zero")
	}
	defer spaceOutCollections()()
	cfg.Handler.Logger, cfg.Transport.Dial = cfg.Log, dialBackend
	cfg.Handler.RawTarget = true // nothing here allows or refuses a request by its URL
	cfg.Transport.Logger = cfg.Log
	cfg.Transport.Group.OnEvent = upstream.LogEvents(cfg.Log)
	proxy, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return err
	}
	defer proxy.Close()
	own := proxy.Addr().(*net.TCPAddr).AddrPort()
	if err := refuseLoop(cfg.Backends, own); err != nil {
		return err
	}
	transport, err := rotahttp.NewTransport(cfg.Backends, cfg.Transport)
	if err != nil {
		return err
	}
	defer transport.Close()
	watcher, err := discover(ctx, transport.Group(), cfg, own)
	if err != nil {
		return err
	}
	reload := func() error { return nil }
	if watcher != nil {
		defer watcher.Close()
		reload = watcher.Refresh
	}

	tasks, serving := errgroup.WithContext(ctx)
	// The status port outlasts the proxy's, so that /ready can say 503 during shutdown.
	untilDrained, drained := context.WithCancel(context.Background())
	defer drained()
	if cfg.Status != "" {
		if err := refuseSamePort(cfg.Status, proxy.Addr().(*net.TCPAddr)); err != nil {
			return err
		}
		status, err := net.Listen("tcp", cfg.Status)
		if err != nil {
			return err
		}
		cfg.Log.Info("serving the status page", "url", "http://"+status.Addr().String())
		tasks.Go(func() error { return serve(untilDrained, status, statusRoutes(serving, transport), cfg) })
	}
	cfg.Log.Info("listening", "address", proxy.Addr().String(), "backends", len(transport.Group().Stats()))
	tasks.Go(func() error {
		defer drained()
		return serve(serving, proxy, rotahttp.NewProxy(transport, cfg.Handler), cfg)
	})

	for {
		select {
		case <-cfg.Reload:
			if reload() != nil {
				cfg.Log.Warn("not reloaded") // the watcher has said why
			} else {
				cfg.Log.Info("reloaded", "backends", len(transport.Group().Stats()))
			}
		case <-serving.Done():
			cfg.Log.Info("finishing the requests in flight", "deadline", cfg.ShutdownTimeout)
			return tasks.Wait()
		}
	}
}

// Check reports what Run would refuse, without listening or checking any backend. It
// returns how many backends there are.
func Check(ctx context.Context, cfg Config) (backends int, err error) {
	own, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	if err != nil {
		return 0, fmt.Errorf("the listen address: %w", err)
	}
	if cfg.Status != "" {
		if err := refuseSamePort(cfg.Status, own); err != nil {
			return 0, err
		}
	}
	if own.IP == nil {
		own.IP = net.IPv6unspecified
	}
	if err := refuseLoop(cfg.Backends, own.AddrPort()); err != nil {
		return 0, err
	}
	cfg.Transport.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
	transport, err := rotahttp.NewTransport(cfg.Backends, cfg.Transport)
	if err != nil {
		return 0, err
	}
	defer transport.Close()
	watcher, err := discover(ctx, transport.Group(), cfg, own.AddrPort())
	if err != nil {
		return 0, err
	}
	if watcher != nil {
		defer watcher.Close()
	}
	return len(transport.Group().Members()), nil
}
