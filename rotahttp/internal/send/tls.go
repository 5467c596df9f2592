package send

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/rota/rota/upstream"
)

// This file keeps a request for an https URL from the backends that have no TLS.

var errNoTLS = errors.New("the request is for an https URL, and the backend has no TLS; list the backend as https://, or ask for http://")

// needsTLS reports whether a program has asked for https. A request that a server received
// as "GET https://..." has had its TLS, unless the program has changed its URL since.
func needsTLS(r *http.Request) bool {
	if r.URL.Scheme != "https" && r.URL.Scheme != "wss" {
		return false
	}
	received, err := url.ParseRequestURI(r.RequestURI)
	return err != nil || received.Scheme != r.URL.Scheme || received.Host != r.URL.Host
}

func hasTLS(m member) bool { return m.Value != nil && m.Value.Scheme == "https" }

// schemes remembers whether all backends have TLS. Usually they do, and a request then needs
// no Only rule, which would look at each of them.
type schemes struct{ latest atomic.Pointer[schemesAt] }

type schemesAt struct {
	revision uint64
	allTLS   bool
}

// allTLS is false for an empty list, since the next may have any backend.
func (s *schemes) allTLS(group *upstream.Group[*url.URL]) bool {
	at, revision := s.latest.Load(), group.Revision()
	if at == nil || at.revision != revision {
		members := group.Members()
		at = &schemesAt{revision, len(members) > 0 && !slices.ContainsFunc(members, func(m member) bool { return !hasTLS(m) })}
		s.latest.Store(at)
	}
	return at.allTLS
}

// lacksTLS reports whether the request needs TLS, and has backends but none with that.
func (c *call) lacksTLS() bool {
	if !c.needsTLS {
		return false
	}
	allowed := slices.DeleteFunc(c.settings.Group.Members(), func(m member) bool { return !c.route.allows(c.request, m) })
	return len(allowed) > 0 && !slices.ContainsFunc(allowed, hasTLS)
}
