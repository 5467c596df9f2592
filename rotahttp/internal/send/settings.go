package send

import (
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/upstream"
)

// Settings say how a request is treated. A field with no comment means what it does in
// rotahttp.Config, and has its default filled in.
type Settings struct {
	Group        *upstream.Group[*url.URL] // gives each attempt its backend
	Hedges       bool                      // the group has a budget for hedges
	ActiveChecks bool                      // the group runs health checks

	Key                  func(*http.Request) rota.Key
	Repeatable, LongPoll func(*http.Request) bool
	Failed, Busy, Retry  func(*http.Response) bool

	Timeout, ResponseTimeout, BodyTimeout time.Duration
	RetryFor                              time.Duration // as the group has it

	RetryBuffer   int
	DisableRescue bool

	Wrapped http.RoundTripper  // from [Wrap]; may be nil
	Loads   *loadreport.Reader // nil unless the policy reads load reports
}

// bodyTimeout returns how long a response's body may be silent, or 0 for any time.
func (s *Settings) bodyTimeout(r *http.Response) time.Duration {
	if s.BodyTimeout == 0 && r.ContentLength > 0 {
		return 5 * time.Minute
	}
	return s.BodyTimeout
}
