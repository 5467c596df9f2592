package main

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rota/rota/internal/gateway"
)

const proxyHelp = `Usage: rota proxy [flags] URL...
       rota proxy [flags] --backends FILE | --dns NAME:PORT | --srv NAME

A reverse proxy that retries what is safe to retry and avoids failing backends.
SIGHUP reads the backends again. SIGTERM finishes the requests in flight, then exits.

Examples:
  rota proxy localhost:3001 localhost:3002
  rota proxy --listen 0.0.0.0:80 --backends backends.txt --status 9090
  rota proxy --dns api.default.svc:8080 --policy peak-ewma --health-path /healthz
  rota proxy --backends backends.txt --key cookie:session

A backends file has one on each line:
  http://10.0.0.1:8080 weight=3
  10.0.0.2:8080 backup    # or drain

Flags:
`

func runProxy(ctx context.Context, args []string, out, log io.Writer) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not stop the proxy

	cfg := gateway.Config{Listen: "127.0.0.1:8080", Reload: reload, Log: slog.New(slog.NewTextHandler(log, nil))}
	flags := flag.NewFlagSet("proxy", flag.ContinueOnError)
	flags.Func("listen", "`address` to serve; a bare port is on loopback (default 127.0.0.1:8080)", setAddress(&cfg.Listen))
	flags.Func("status", "`address` for the status page and /status.json (default off)", setAddress(&cfg.Status))
	flags.Func("policy", "`name` of the policy: "+policyNames()+" (default weighted, or consistent with --key)", setPolicy(&cfg.Transport.Group.Policy))
	flags.Func("key", "affinity `key`: header:NAME, cookie:NAME, query:NAME, path or client", setKey(&cfg.Transport))
	flags.Func("trusted-proxies", "`addresses` or CIDR ranges, separated by commas, whose X-Forwarded headers are believed", addPrefixes(&cfg.Handler.TrustedProxies))
	flags.StringVar(&cfg.Transport.HealthPath, "health-path", "", "`path` to check on each backend every 2 s (default off)")
	flags.BoolVar(&cfg.Handler.KeepInboundID, "keep-request-id", false, "keep a request's own X-Request-Id")
	durationFlag(flags, &cfg.Transport.ResponseTimeout, "response-timeout", time.Minute, "for a backend to begin its response")
	durationFlag(flags, &cfg.HeaderTimeout, "header-timeout", 10*time.Second, "for a client to send its request headers")
	durationFlag(flags, &cfg.Handler.ClientTimeout, "client-timeout", 5*time.Minute, "for which a client may stall in its upload or download")
	countFlag(flags, &cfg.MaxConnections, "max-connections", "client connections at once; more get a 503 (default half of the limit on open files, at most 100000)")
	durationFlag(flags, &cfg.ShutdownTimeout, "shutdown-timeout", 25*time.Second, "for requests to finish after SIGTERM")
	accessLog := flags.Bool("access-log", false, "write a line for each request to standard output")
	backends, ids := addBackendFlags(flags), addIDFlags(flags)

	urls, err := parse(flags, args, proxyHelp, out)
	if err != nil {
		return err
	}
	if err := backends.apply(&cfg, urls); err != nil {
		return misuse(flags, "%v", err)
	}
	if *accessLog {
		cfg.Handler.AccessLog = slog.New(slog.NewTextHandler(out, nil))
	}
	if ids.given() {
		ids.cfg.OnStoreError = func(err error) { cfg.Log.Warn("the ID store failed", "error", err) }
		if cfg.Handler.IDs, err = ids.open(ctx); err != nil {
			return err
		}
		defer cfg.Handler.IDs.Close()
	}
	return gateway.Run(ctx, cfg)
}
