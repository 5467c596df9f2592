// Package send makes one request's attempts: its retries, its duplicate, their timers and
// their bodies.
//
// A request's locks are taken in this order:
//
//  1. race.mu, or requestBody.mu
//  2. waitTimer.mu, or the lock of a replay.Body
//  3. the lock of a wire.Exchange
//  4. the wire client's, and the group's
package send

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

type lease = upstream.Lease[*url.URL]

// A Sender sends requests with one set of settings. It is immutable, so a request never sees
// its settings change. For other settings, make another with the same [Shared].
type Sender struct {
	settings Settings
	shared   *Shared

	// These are nil, except in the sender that a request with rules has to itself.
	route     *Route
	transport *Settings // as they are without the rules
}

// New returns a sender. It starts nothing, and calls none of the user's functions.
func New(shared *Shared, settings Settings) *Sender {
	return &Sender{settings: settings, shared: shared}
}

// Settings returns a copy of the sender's settings.
func (s *Sender) Settings() Settings { return s.settings }

// ReadsLoadReports reports whether the load reports in responses are meant for the sender.
func (s *Sender) ReadsLoadReports() bool { return s.settings.Loads != nil }

// Options are what a proxy can add to a request. The zero Options suit an http.Client.
type Options struct {
	Interim       wire.InterimHandler // may be nil
	ClientTimeout time.Duration       // for a stalled upload; 0 is none
	FixedHeader   bool                // nobody will ever change the request's header
	Session       upstream.Session    // places the attempts, if it has a key
}

// A Result has either a response or an error.
type Result struct {
	Response *http.Response
	Err      error

	Deadline        time.Time // the caller's, from its context or grpc-timeout; may be zero
	Attempts        int
	Tried           string // the backends of all attempts, or "" if the only one gave the response
	Hedged, Rescued bool

	// These are set with a response.
	Member      string // the ID of the backend that gave it
	Backend     *url.URL
	UploadEnded <-chan struct{} // nil unless the request's body is still being sent
	CutOff      context.Context // ends when a tunnel must close
}

// DeadlinePassed reports whether the caller's deadline has passed by now.
func (r *Result) DeadlinePassed() bool { return expired(r.Deadline) }

// BackendName returns the host or the socket that gave the response, for a log.
func (r *Result) BackendName() string { return backendName(r.Backend) }

// Send returns the best response that any backend gave, and an error only if none did.
// It closes the request's body, possibly after it has returned.
func (s *Sender) Send(r *http.Request, opts Options) Result { return s.SendUnder(&Route{}, r, opts) }

// SendUnder is Send under a route's rules.
func (s *Sender) SendUnder(route *Route, r *http.Request, opts Options) Result {
	c := s.newCall(route, r)
	c.options, c.began = opts, time.Now()
	if c.settings.Timeout > 0 {
		c.giveUpAt = c.began.Add(c.settings.Timeout)
	}
	defer s.shared.open.leave() // a response's body enters for itself
	if s.shared.open.enter() {
		c.run()
	} else {
		wire.CloseBody(r)
		c.result.Err = upstream.ErrClosed
	}
	s.shared.record(c, time.Since(c.began))
	return c.result
}
