package rotahttp

import (
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/upstream"
)

// Rules change how one route's requests are treated; see [Transport.With]. A zero field keeps
// what the transport has, and so does a negative one, except for Criticality.
type Rules struct {
	// Only says which backends may get a request. No retry, hedge, rescue, session or last resort
	// goes to another. If it allows none, the error is [rota.ErrNoNodes], which is a 503.
	//
	// It is called for every backend at each attempt, on any goroutine. So it must be quick, and must
	// not change the request, read its body or call the group. Under [NewProxy] it sees the request
	// after HandlerConfig.Rewrite, and routes that allow different backends each keep their own
	// sticky session.
	Only func(*http.Request, upstream.Member[*url.URL]) bool

	// Criticality and MaxAttempts are as in [upstream.Rules].
	Criticality, MaxAttempts int

	// RetryFor is how long a request that has reached no backend keeps trying, with any method.
	// It may be longer than ResponseTimeout, but Timeout ends it. The timeouts are as in [Config].
	// One that is shorter than the transport's own does not count as a backend's failure.
	RetryFor, Timeout, ResponseTimeout, BodyTimeout time.Duration

	// Retry replaces [Config.Retry]. It does not change which responses count against a backend.
	Retry func(*http.Response) bool

	// Repeatable and LongPoll replace those in [Config].
	Repeatable, LongPoll func(*http.Request) bool
}

// With returns the same transport under other rules. It is cheap enough to call for each request,
// and starts nothing. Backends, health, connections and statistics are shared, and the result follows
// later calls of [Transport.Reconfigure]. Its Close and Shutdown do nothing, and its other methods
// that send no request act on the whole transport.
//
// With on the result adds to its rules: a backend must then pass both Only functions.
func (t *Transport) With(r Rules) *Transport {
	return &Transport{t.core, send.Route{Rules: send.Rules(r), Wider: &t.route}}
}

// hasRules reports whether t came from With.
func (t *Transport) hasRules() bool { return t.route.Wider != nil }
