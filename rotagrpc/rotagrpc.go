// Package rotagrpc is a grpc-go load balancer with rota's policies, health, weights,
// affinity keys and zones. It needs no xDS:
//
//	conn, err := grpc.NewClient(target, append(rotagrpc.DialOptions(rotagrpc.Config{}), credentials)...)
package rotagrpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/resolver"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/protocol/keyed"
	"github.com/rota/rota/internal/protocol/orca"
	"github.com/rota/rota/upstream"
)

// Name is the balancer's name in a service config. If your resolver or a later dial
// option supplies one, it must have "loadBalancingConfig": [{"rota": {}}], or
// every call fails with INTERNAL and the reason.
const Name = "rota"

// grpc-go finds a balancer only in its global registry, which only init may write. The
// settings do not go there: each call carries them to the balancer in its context.
func init() { balancer.Register(builder{}) }

type (
	group = upstream.Group[resolver.Endpoint]
	lease = upstream.Lease[resolver.Endpoint]
)

// Config sets up the balancer. The zero Config is a good production setting.
type Config struct {
	// Group has the policy, health, zone and limits. Its MaxAttempts, Budget, Hedge and RetryFor
	// are not used, because grpc-go makes the retries. To outlast a restart, use [grpc.WaitForReady].
	Group upstream.Config[resolver.Endpoint]

	// Key gives a call's affinity key, as from its metadata. It makes the default
	// policy Consistent. With MaxInFlight it runs in the balancer's interceptor, so
	// give an interceptor that adds the key's metadata before these options.
	Key func(ctx context.Context, method string) rota.Key

	// LoadMetric names the ORCA metric that the policy ShortestQueue reads from each call's
	// trailer, in place of the one that [ReportLoad] sends: cpu_utilization, mem_utilization,
	// application_utilization, utilization.NAME, or a named metric that is a count of calls or a fraction.
	LoadMetric string

	// Outcome says what a call's error means for its server. Nil means [OutcomeOf].
	Outcome func(error) upstream.Outcome

	// ServiceConfig is your own default service config, in JSON, as for a retry policy.
	// Give it here, because grpc.WithDefaultServiceConfig would replace the balancer.
	ServiceConfig string

	// Logger is told when the resolver fails, of weights or a Key that the policy cannot
	// use, and if no server reports LoadMetric. Nil means slog.Default().
	Logger *slog.Logger
}

// DialOptions returns the options that make a client use the balancer. They may be
// given to any number of clients, and each gets a group of its own. If cfg is not
// valid, every call fails with the reason; [New] reports that sooner.
//
// A new client's streams wait up to 100 ms for all of its connections, so that they are spread.
// Closing a client waits up to 100 ms for OnEvent, which then gets its last events in the background.
func DialOptions(cfg Config) []grpc.DialOption { return newSettings(cfg).dialOptions() }

// A Balancer is [DialOptions] for one client, with a group that you can reach, for its
// statistics, status page and metrics. The group lasts while the client is idle.
type Balancer struct{ settings *settings }

// New returns a balancer. Close it after its client.
func New(cfg Config) (*Balancer, error) {
	s := newSettings(cfg)
	if s.err == nil {
		s.shared, s.err = s.newGroup(&s.user)
	}
	if s.err != nil {
		return nil, s.err
	}
	s.shared.GuardReconfigure(func(cfg upstream.Config[resolver.Endpoint]) (upstream.Config[resolver.Endpoint], error) {
		return cfg, errors.New("rotagrpc: a balancer's settings cannot change; make a new balancer and client")
	})
	return &Balancer{s}, nil
}

// DialOptions returns the options for one client.
func (b *Balancer) DialOptions() []grpc.DialOption { return b.settings.dialOptions() }

// Group returns the group, which has members from the client's first call on. A
// member's ID is its addresses. One that cannot be connected to is down, with the cause
// as its reason. The members, and so their drains, last while the client is idle.
func (b *Balancer) Group() *upstream.Group[resolver.Endpoint] { return b.settings.shared }

// Close closes the group.
func (b *Balancer) Close() error { return b.settings.shared.Close() }

// settings are a Config on its way to a client's balancer.
type settings struct {
	Config
	serviceConfig string
	loads         *orca.Reader // nil unless the policy reads load reports
	err           error

	memberLimits atomic.Bool // some server has had a MaxInFlight of its own

	shared    *group                          // from New, or nil
	user      atomic.Pointer[channelBalancer] // the one that is using shared
	balancers sync.Map                        // from each *grpc.ClientConn that has a group to its *channelBalancer

	firstCalls firstCalls
}

func newSettings(cfg Config) *settings {
	if cfg.Outcome == nil {
		cfg.Outcome = OutcomeOf
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.Key != nil {
		// It is no error, because such a client has always worked, without its affinity.
		if err := keyed.Require(&cfg.Group); err != nil {
			cfg.Logger.Warn("Key does not choose the server", "error", err)
		}
	}
	s, fields := &settings{Config: cfg}, map[string]json.RawMessage{}
	s.firstCalls.entrances = map[*grpc.ClientConn]*entrance{}
	if err := json.Unmarshal([]byte(cmp.Or(cfg.ServiceConfig, "{}")), &fields); err != nil || fields == nil {
		s.err, fields = fmt.Errorf("rotagrpc: ServiceConfig must be a JSON object: %w", cmp.Or(err, errNull)), map[string]json.RawMessage{}
	}
	var err error
	if s.loads, err = orca.NewReader(cfg.Group.Policy, cfg.LoadMetric, cfg.Logger); err != nil {
		s.err = fmt.Errorf("rotagrpc: %w", err)
	}
	fields["loadBalancingConfig"] = json.RawMessage(`[{"` + Name + `":{}}]`)
	text, _ := json.Marshal(fields) // they have just been parsed
	s.serviceConfig = string(text)
	return s
}

var errNull = errors.New("it is null")

// newGroup returns a group that wakes its user's waiting calls after each change of state.
func (s *settings) newGroup(user *atomic.Pointer[channelBalancer]) (*group, error) {
	cfg := s.Group
	cfg.RetryFor = 0 // or it would apply to just the calls that go through the queue
	cfg.OnEvent = func(e upstream.Event) {
		if b := user.Load(); b != nil {
			b.refreshSoon()
		}
		if s.Group.OnEvent != nil {
			s.Group.OnEvent(e)
		}
	}
	return upstream.New(nil, cfg)
}

func (s *settings) keyOf(ctx context.Context, method string) rota.Key {
	if s.Key == nil {
		return rota.NoKey
	}
	return s.Key(ctx, method)
}

func (s *settings) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultServiceConfig(s.serviceConfig),
		grpc.WithChainUnaryInterceptor(s.interceptUnary),
		grpc.WithChainStreamInterceptor(s.interceptStream),
		grpc.WithPerRPCCredentials(balancerCheck{}),
	}
}
