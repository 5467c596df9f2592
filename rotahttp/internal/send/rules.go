package send

import (
	"cmp"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/upstream"
)

type member = upstream.Member[*url.URL]

// Rules are rotahttp.Rules.
type Rules struct {
	Only                                            func(*http.Request, upstream.Member[*url.URL]) bool
	Criticality, MaxAttempts                        int
	RetryFor, Timeout, ResponseTimeout, BodyTimeout time.Duration
	Retry                                           func(*http.Response) bool
	Repeatable, LongPoll                            func(*http.Request) bool
}

// A Route is a chain of rules, with the narrowest first. It is immutable. The chain ends with
// the zero Route, which stands for the transport itself.
type Route struct {
	Rules
	Wider *Route
}

// Filter returns the chain's Only functions as one, or nil if it has none.
func (route *Route) Filter() func(*http.Request, member) bool {
	if route.merged().Only == nil {
		return nil
	}
	return route.allows
}

// allows reports whether every Only in the chain does.
func (route *Route) allows(r *http.Request, m member) bool {
	for ; route != nil; route = route.Wider {
		if route.Only != nil && !route.Only(r, m) {
			return false
		}
	}
	return true
}

// merged returns the narrowest value of each rule. Its Only says just whether there is any.
func (route *Route) merged() (m Rules) {
	for r := route; r != nil; r = r.Wider {
		m.Criticality = cmp.Or(m.Criticality, r.Criticality)
		m.MaxAttempts = cmp.Or(m.MaxAttempts, max(r.MaxAttempts, 0))
		m.RetryFor = cmp.Or(m.RetryFor, max(r.RetryFor, 0))
		m.Timeout = cmp.Or(m.Timeout, max(r.Timeout, 0))
		m.ResponseTimeout = cmp.Or(m.ResponseTimeout, max(r.ResponseTimeout, 0))
		m.BodyTimeout = cmp.Or(m.BodyTimeout, max(r.BodyTimeout, 0))
		if m.Only == nil {
			m.Only = r.Only
		}
		if m.Retry == nil {
			m.Retry = r.Retry
		}
		if m.Repeatable == nil {
			m.Repeatable = r.Repeatable
		}
		if m.LongPoll == nil {
			m.LongPoll = r.LongPoll
		}
	}
	return m
}

// override puts the rules that are set in place of the settings.
func (s *Settings) override(r *Rules) {
	s.RetryFor = cmp.Or(r.RetryFor, s.RetryFor)
	s.Timeout = cmp.Or(r.Timeout, s.Timeout)
	s.ResponseTimeout = cmp.Or(r.ResponseTimeout, s.ResponseTimeout)
	s.BodyTimeout = cmp.Or(r.BodyTimeout, s.BodyTimeout)
	if r.Retry != nil {
		s.Retry = r.Retry
	}
	if r.Repeatable != nil {
		s.Repeatable = r.Repeatable
	}
	if r.LongPoll != nil {
		s.LongPoll = r.LongPoll
	}
}

// A routedCall is a call with what its rules need, in one allocation. Other calls stay smaller.
type routedCall struct {
	call
	sender Sender
	group  upstream.Group[*url.URL]
	route  Route // a copy, so that the caller's can stay on its stack
}

// newCall takes the zero Route for a request with no rules.
func (s *Sender) newCall(route *Route, r *http.Request) *call {
	secure := r.URL != nil && needsTLS(r)
	onlyTLS := secure && !s.shared.schemes.allTLS(s.settings.Group)
	if route.Wider == nil && !onlyTLS {
		return &call{Sender: s, request: r, needsTLS: secure}
	}
	c := &routedCall{sender: *s, route: *route}
	c.Sender, c.request, c.needsTLS = &c.sender, r, secure
	rules := route.merged()
	forGroup := upstream.Rules[*url.URL]{MaxAttempts: rules.MaxAttempts, RetryFor: rules.RetryFor, Criticality: rules.Criticality}
	switch {
	case rules.Only != nil:
		forGroup.Only = c.allows
	case onlyTLS:
		forGroup.Only = hasTLS
	}
	c.group = *s.settings.Group.With(forGroup)
	c.sender.settings.override(&rules)
	c.sender.settings.Group, c.sender.transport, c.sender.route = &c.group, &s.settings, &c.route
	return &c.call
}

func (c *routedCall) allows(m member) bool {
	return (!c.needsTLS || hasTLS(m)) && c.route.allows(c.request, m)
}

// A backend that is too slow for one route may serve the others well. So only a timeout that is
// at least the transport's own is its failure. The group still finds one that hangs, by its silence.

func (s *Sender) shortResponseTimeout() bool {
	return s.transport != nil && s.settings.ResponseTimeout < s.transport.ResponseTimeout
}

func (s *Sender) shortBodyTimeout(r *http.Response) bool {
	if s.transport == nil || s.settings.BodyTimeout == s.transport.BodyTimeout {
		return false
	}
	own := s.transport.bodyTimeout(r)
	return own == 0 || s.settings.BodyTimeout < own
}

// uploadTime is never cut short by a route, since an upload that is stopped breaks its connection.
func (s *Sender) uploadTime() time.Duration {
	if s.shortResponseTimeout() {
		return s.transport.ResponseTimeout
	}
	return s.settings.ResponseTimeout
}
