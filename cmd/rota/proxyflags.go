package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/rota/rota/internal/app/gateway"
)

// proxyFlags are the flags of "rota proxy", in the topics that its help shows.
type proxyFlags struct {
	*flag.FlagSet
	topics []topic
	cfg    *gateway.Config

	backends         *backendFlags
	ids              *idFlags
	host             string
	tls              tls.Config
	accessLog, check bool
}

type topic struct {
	title string
	flags *flag.FlagSet
}

func newProxyFlags(cfg *gateway.Config) *proxyFlags {
	f := &proxyFlags{FlagSet: flag.NewFlagSet("proxy", flag.ContinueOnError), cfg: cfg}
	f.addTopic("Clients", f.clientFlags)
	f.addTopic("Where the backends come from", func(flags *flag.FlagSet) { f.backends = addBackendFlags(flags) })
	f.addTopic("Balancing", f.balancingFlags)
	f.addTopic("Sticky sessions", f.stickyFlags)
	f.addTopic("Connections to backends", f.connectionFlags)
	f.addTopic("Health checks", f.healthFlags)
	f.addTopic("Retries", f.retryFlags)
	f.addTopic("Request IDs", func(flags *flag.FlagSet) {
		flags.BoolVar(&cfg.Handler.KeepInboundID, "keep-request-id", false, "keep a request's own X-Request-Id")
		f.ids = addIDFlags(flags)
		f.ids.flags = f.FlagSet // the one that is parsed
	})
	f.addTopic("Operation", f.operationFlags)
	return f
}

func (f *proxyFlags) addTopic(title string, define func(*flag.FlagSet)) {
	flags := flag.NewFlagSet(title, flag.ContinueOnError)
	define(flags)
	flags.VisitAll(func(each *flag.Flag) { f.Var(each.Value, each.Name, each.Usage) })
	f.topics = append(f.topics, topic{title, flags})
}

func (f *proxyFlags) printHelp(out io.Writer) {
	fmt.Fprint(out, proxyHelp)
	for _, t := range f.topics {
		fmt.Fprintf(out, "\n%s:\n", t.title)
		t.flags.SetOutput(out)
		t.flags.PrintDefaults()
	}
}

func (f *proxyFlags) clientFlags(flags *flag.FlagSet) {
	cfg := f.cfg
	flags.Func("listen", "`address` to serve; a bare port is on loopback (default 127.0.0.1:8080)", setAddress(&cfg.Listen))
	flags.Func("trusted-proxies", "`addresses` or CIDR ranges, separated by commas, whose X-Forwarded headers are believed", addPrefixes(&cfg.Handler.TrustedProxies))
	durationFlag(flags, &cfg.HeaderTimeout, "header-timeout", 10*time.Second, "for a client to send its request headers")
	durationFlag(flags, &cfg.Handler.ClientTimeout, "client-timeout", 5*time.Minute, "for which a client may stall in its upload or download")
	countFlag(flags, &cfg.MaxConnections, "max-connections", "client connections at once; more get a 503 (default half of the limit on open files, at most 100000)")
}

func (f *proxyFlags) balancingFlags(flags *flag.FlagSet) {
	group := &f.cfg.Transport.Group
	flags.Func("policy", "`name` of the policy: "+policyNames()+" (default weighted, or consistent with --key)", setPolicy(&group.Policy))
	flags.StringVar(&f.cfg.Transport.LoadMetric, "load-metric", "", "`name` of the ORCA metric that shortest-queue reads, such as cpu_utilization (default requests_in_flight)")
	flags.Func("key", "affinity `key`: header:NAME, cookie:NAME, query:NAME, path or client", setKey(&f.cfg.Transport))
	flags.Func("zone", "`name` of the proxy's own zone, in which work stays as far as its backends can carry it", func(name string) error {
		group.Zone = strings.ToLower(name) // as in the backends file
		return nil
	})
	countFlag(flags, &group.MaxInFlight, "max-in-flight", "requests at once on each backend that has no max-in-flight=N in the backends file; more wait (default no limit)")
	countFlag(flags, &group.MaxQueue, "max-queue", "requests that may wait for a backend with room; more get a 503 (default no limit)")
	flags.BoolVar(&group.Shed, "shed", false, "while the backends are so overloaded that requests time out or clients give up, answer some requests with a 503 at once")
	durationFlag(flags, &group.SlowStart, "slow-start", 0, "over which a new or returning backend reaches its full share")
}

func (f *proxyFlags) connectionFlags(flags *flag.FlagSet) {
	t := &f.cfg.Transport
	durationFlag(flags, &t.DialTimeout, "connect-timeout", 3*time.Second, "to connect, and again for the TLS handshake")
	durationFlag(flags, &t.ResponseTimeout, "response-timeout", time.Minute, "for a backend to begin its response, in each attempt")
	durationFlag(flags, &t.Timeout, "timeout", 0, "for the queue and all attempts together, until the response begins")
	durationFlag(flags, &t.BodyTimeout, "body-timeout", 0, "for which a backend may be silent inside a response (default 5m0s if its length is known, and otherwise off)")
	durationFlag(flags, &t.IdleTimeout, "idle-timeout", 30*time.Second, "after which an unused connection is closed")
	durationFlag(flags, &t.MaxConnectionAge, "max-connection-age", 5*time.Minute, "after which a connection gets no new request")
	flags.Func("long-poll", "`paths`, separated by commas, at or under which a response may take any time", addLongPolls(t))
	flags.Func("host", "Host `name` to send, or \"backend\" for each backend's own address (default the client's)", setHost(&f.host))
	flags.StringVar(&f.tls.ServerName, "tls-name", "", "`name` that an https backend's certificate must have (default that of --host, or else the backend's)")
	flags.Func("tls-ca", "PEM `file` of the CAs to trust for https backends (default the system's)", setRoots(&f.tls))
}

func (f *proxyFlags) healthFlags(flags *flag.FlagSet) {
	check := &f.cfg.Transport.Group.Check
	flags.StringVar(&f.cfg.Transport.HealthPath, "health-path", "", "`path` to check on each backend (default off)")
	flags.BoolVar(&f.cfg.Transport.HealthGRPC, "health-grpc", false, "check each backend with grpc.health.v1")
	flags.StringVar(&f.cfg.Transport.HealthService, "health-service", "", "`name` of the service that --health-grpc asks about (default the whole server)")
	durationFlag(flags, &check.Interval, "health-interval", 2*time.Second, "between checks")
	durationFlag(flags, &check.Timeout, "health-timeout", 0, "for one check (default the interval)")
	flags.BoolVar(&check.Required, "health-required", false, "send nothing to a backend before its first check passes, or while it is down")
	countFlag(flags, &check.Fall, "health-fall", "failed checks in a row that take a backend down (default 3)")
	countFlag(flags, &check.Rise, "health-rise", "passed checks in a row that bring it back (default 2)")
}

func (f *proxyFlags) retryFlags(flags *flag.FlagSet) {
	t := &f.cfg.Transport
	flags.Func("retry-on", "`statuses`, separated by commas, that are worth another backend, or none (default 502,503,504)", addRetryStatuses(t))
	durationFlag(flags, &t.Group.RetryFor, "retry-for", 0, "for which a request that has reached no backend keeps trying, as during a restart")
	countFlag(flags, &t.RetryBuffer, "retry-buffer", "bytes of a request's body that are kept for a retry (default 65536)")
	flags.Func("hedge", "send slow repeatable requests to a second backend too, with at most this `percent` of extra attempts (default off)", setPercent(&t.Group.Hedge.Ratio))
	flags.BoolVar(&t.DisableRescue, "no-rescue", false, "leave requests waiting on a backend that is found to hang")
}

func (f *proxyFlags) operationFlags(flags *flag.FlagSet) {
	flags.Func("status", "`address` for the status page, /status.json, /metrics and /ready (default off)", setAddress(&f.cfg.Status))
	flags.BoolVar(&f.accessLog, "access-log", false, "write a line for each request to standard output")
	flags.BoolVar(&f.check, "check", false, "check the flags and the list of backends, and exit")
	durationFlag(flags, &f.cfg.ShutdownTimeout, "shutdown-timeout", 25*time.Second, "for requests to finish after SIGTERM")
}

// apply makes the settings that depend on several flags.
func (f *proxyFlags) apply(urls []string) error {
	t := &f.cfg.Transport
	switch {
	case t.Group.MaxQueue != 0 && t.Group.MaxInFlight == 0 && f.backends.file == "": // a file may gain limits later
		return errors.New("--max-queue needs --max-in-flight, or max-in-flight=N in a backends file, since no request waits without a limit")
	case t.HealthPath == "" && !t.HealthGRPC && given(f.FlagSet, "health-interval", "health-timeout", "health-fall", "health-rise", "health-required"):
		return errors.New("each setting of health checks needs --health-path or --health-grpc")
	case t.DisableRescue && t.Group.Hedge.Ratio != 0:
		return errors.New("--no-rescue forbids sending a request twice at once, which --hedge does")
	}
	if err := f.checkSticky(); err != nil {
		return err
	}
	if err := f.backends.apply(f.cfg, urls); err != nil {
		return err
	}
	host := f.host
	if strings.EqualFold(host, "backend") {
		host = ""
	}
	if f.host != "" {
		f.cfg.Handler.Rewrite = func(r *httputil.ProxyRequest) { r.Out.Host = host }
	}
	f.tls.ServerName = cmp.Or(f.tls.ServerName, (&url.URL{Host: host}).Hostname(), f.backends.serviceName())
	t.TLS = &f.tls
	return nil
}
