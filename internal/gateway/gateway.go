// Package gateway runs the reverse proxy of the rota command.
package gateway

import (
	"context"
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
	defer spaceOutCollections()()
	cfg.Handler.Logger = cfg.Log
	cfg.Transport.Group.OnEvent = func(e upstream.Event) {
		level := slog.LevelInfo
		if e.To == upstream.Ejected || e.To == upstream.Down {
			level = slog.LevelWarn
		}
		cfg.Log.Log(ctx, level, "backend "+e.To.String(), "backend", e.ID, "reason", e.Reason)
	}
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
	reload := func() error { return nil }
	if cfg.Source != nil {
		watcher, err := discovery.Watch(ctx, transport.Group(), withoutLoops(cfg.Source, own), discovery.Config{Interval: cfg.Interval, Logger: cfg.Log})
		if err != nil {
			return err
		}
		defer watcher.Close()
		reload = watcher.Refresh
	}

	tasks, ctx := errgroup.WithContext(ctx)
	if cfg.Status != "" {
		status, err := listenApart(cfg.Status, proxy)
		if err != nil {
			return err
		}
		cfg.Log.Info("serving the status page", "url", "http://"+status.Addr().String())
		tasks.Go(func() error { return serve(ctx, status, rotahttp.StatusHandler(transport.Group()), cfg) })
	}
	cfg.Log.Info("listening", "address", proxy.Addr().String(), "backends", len(transport.Group().Stats()))
	tasks.Go(func() error { return serve(ctx, proxy, rotahttp.NewProxy(transport, cfg.Handler), cfg) })

	for {
		select {
		case <-cfg.Reload:
			if reload() != nil {
				cfg.Log.Warn("not reloaded") // the watcher has said why
			} else {
				cfg.Log.Info("reloaded", "backends", len(transport.Group().Stats()))
			}
		case <-ctx.Done():
			cfg.Log.Info("finishing the requests in flight", "deadline", cfg.ShutdownTimeout)
			return tasks.Wait()
		}
	}
}

func listenApart(address string, proxy net.Listener) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("the status address: %w", err)
	}
	if at.Port == proxy.Addr().(*net.TCPAddr).Port {
		return nil, fmt.Errorf("the status page needs a port of its own, but %d is the proxy's", at.Port)
	}
	return net.Listen("tcp", address)
}
