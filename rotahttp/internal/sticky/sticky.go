// Package sticky keeps each client on one backend, with cookies.
package sticky

import (
	"iter"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// Group is what the cookies need of an [upstream.Group].
type Group interface {
	Revision() uint64
	Members() []upstream.Member[*url.URL]
	SessionMoves(s *upstream.Session, to string) bool
}

type backend = upstream.Member[*url.URL]

// Cookies reads and sets the cookies of sticky sessions.
type Cookies struct {
	cookie                            http.Cookie // with no value
	seedName, routesName, firstPrefix string
	zone                              func() string // the proxy's own, which may change
	group                             Group
	only                              func(*http.Request, backend) bool // the backends that are this route's; nil is all

	index    atomic.Pointer[hashIndex] // written under indexing
	indexing sync.Mutex
}

// A hashIndex gives the meaning of the hashes in cookies. It is immutable.
type hashIndex struct {
	revision uint64
	members  map[string]*backend // by cookie value
	zones    map[string]string   // names by tag
	former   []string            // the cookie values of removed members, the latest last
}

// maxFormer is far more than are replaced while a session lasts, in all but the largest groups.
const maxFormer = 4096

// A Session is what a request's cookies say. It has no Key if they say nothing.
type Session struct {
	upstream.Session
	seed     seedCookie
	outbound *http.Request // for Cookies.only
}

// New takes a valid configuration with a name, the zone of the proxy itself, and its route's Only or nil.
func New(cfg Config, group Group, zone func() string, only func(*http.Request, backend) bool) *Cookies {
	s := &Cookies{cookie: cfg.cookie(), seedName: cfg.Name + seedSuffix, routesName: cfg.Name + routesSuffix, firstPrefix: cfg.Name + firstInfix, zone: zone, group: group, only: only}
	s.index.Store(new(hashIndex))
	return s
}

// currentIndex does work only after a change of the list, so made-up cookies cause none.
func (s *Cookies) currentIndex() *hashIndex {
	if index := s.index.Load(); index.revision == s.group.Revision() {
		return index
	}
	s.indexing.Lock()
	defer s.indexing.Unlock()
	if old, revision := s.index.Load(), s.group.Revision(); old.revision != revision {
		index := &hashIndex{revision, map[string]*backend{}, map[string]string{}, slices.Clone(old.former)}
		for _, m := range s.group.Members() {
			index.members[cookieValue(m.ID)] = &m
			index.zones[zoneTag(strings.ToLower(m.Zone))], index.zones[zoneTag(m.Zone)] = m.Zone, m.Zone
		}
		for value := range old.members {
			if index.members[value] == nil {
				index.former = append(index.former, value)
			}
		}
		index.former = index.former[max(len(index.former)-maxFormer, 0):]
		s.index.Store(index)
	}
	return s.index.Load()
}

// backendsOf yields the backends that a request's cookies name, the oldest first. Routes that
// share the cookie's name each take the first that is theirs.
func (s *Cookies) backendsOf(r *http.Request) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, wanted := range [...]string{s.routesName, s.cookie.Name} {
			for name, list := range cookiesOf(r) {
				if name != wanted {
					continue
				}
				for value := range strings.SplitSeq(list, routesSeparator) {
					if isCookieValue(value) && !yield(value) {
						return
					}
				}
			}
		}
		for _, value := range s.firstsOf(r) {
			if !yield(value) {
				return
			}
		}
	}
}

// owns reports whether a backend, which is nil if it is not listed, is this route's. One that
// Only refuses is another route's, just like one that this proxy does not have.
func (s *Cookies) owns(of *Session, m *backend) bool {
	return m != nil && (s.only == nil || s.only(of.outbound, *m))
}

// SessionOf reads the cookies of r, a request from the given client. The backend is to get outbound.
func (s *Cookies) SessionOf(r, outbound *http.Request, client netip.Addr) Session {
	index, found := s.currentIndex(), Session{outbound: outbound}
	var named, seeded bool
	var own *backend
	for value := range s.backendsOf(r) {
		switch m := index.members[value]; {
		case own == nil && s.owns(&found, m):
			own, found.Member = m, m.ID
		case found.Backup == "" && s.staysAsBackup(m, own) && s.owns(&found, m):
			found.Backup = m.ID
		}
		named = true
	}
	for name, value := range cookiesOf(r) {
		if name == s.seedName && !seeded {
			found.seed, seeded = parseSeedCookie(value)
		}
	}
	if !named {
		return Session{outbound: outbound}
	}
	found.Client = rota.StringKey(client.String())
	if !seeded { // an earlier release began it, so use what its requests are likely to share
		address, _ := found.Client.Hash()
		agent, _ := rota.StringKey(r.UserAgent()).Hash()
		found.seed = seedCookie{number: uint16(address ^ agent)}
	}
	found.Key, found.Zone = rota.IntKey(uint64(found.seed.number)), index.zones[found.seed.zone]
	return found
}

func (s *Session) isNew() bool { return s.Key == rota.NoKey }

// Due reports whether a response with this status should tie the client to the member that gave it.
func (s *Cookies) Due(of *Session, r *http.Request, member string, status int) bool {
	switch {
	case of.isNew():
		return !mayBeWithheld(&s.cookie, r)
	case member != of.Member: // a backend that only fails the request does not get the session
		return status < http.StatusInternalServerError && status != http.StatusTooManyRequests &&
			s.group.SessionMoves(&of.Session, member)
	default: // not on every response, since that would make them all private
		return s.cookie.MaxAge > 0 && time.Since(time.Unix(of.seed.setAt, 0)).Abs() >= time.Duration(s.cookie.MaxAge)*time.Second/10
	}
}

// backendsAfter returns what the cookies should name once a session is on the given member.
// A backend that this proxy has never had, or may not use, is kept, since it may be another route's.
func (s *Cookies) backendsAfter(r *http.Request, of *Session, member string) (values []string) {
	index, next := s.currentIndex(), cookieValue(member)
	for value := range s.backendsOf(r) {
		left := of.Member != member && value == cookieValue(of.Member) && !s.staysAsBackup(index.members[value], index.members[next])
		removed := index.members[value] == nil && slices.Contains(index.former, value)
		if left || removed || slices.Contains(values, value) {
			continue
		}
		if len(values) == maxRoutes {
			// The first was chosen by the policy. The seed chose the others, and can do so again.
			values = slices.Delete(values, 1, 2)
		}
		values = append(values, value)
	}
	switch i := slices.IndexFunc(values, func(value string) bool { return s.owns(of, index.members[value]) }); {
	case i < 0:
		return append(values, next)
	case values[i] == next:
		return values
	default: // another route is on a backend that this one has too
		return slices.Insert(values, i, next)
	}
}

// staysAsBackup reports whether a session keeps a backup that it leaves for a preferred backend. It does under
// Only, which may allow that backend for just some requests, as for a canary. Either may be nil.
func (s *Cookies) staysAsBackup(from, to *backend) bool {
	return s.only != nil && from != nil && to != nil && to.Priority < from.Priority
}

// Set adds the cookies to the response to r, and makes it private. It leaves alone a response
// that is meant for shared caches. https says how the client has connected.
func (s *Cookies) Set(of *Session, r *http.Request, member string, response *http.Response, https bool) {
	if !keepFromSharedCaches(r.Method, response) {
		return
	}
	seed := of.seed
	if of.isNew() {
		seed = seedCookie{number: uint16(rand.Uint32()), zone: zoneTag(strings.ToLower(s.zone()))}
	}
	if seed.setAt = 0; s.cookie.MaxAge > 0 {
		seed.setAt = time.Now().Unix()
	}
	backends, cookie := s.backendsAfter(r, of, member), s.cookie
	last := len(backends) - 1
	cookie.Secure = cookie.Secure || https
	set := func(name, value string) {
		c := cookie
		if c.Name, c.Value = name, value; value == "" {
			c.MaxAge = -1
		}
		response.Header.Add("Set-Cookie", c.String())
	}
	set(cookie.Name, backends[last])
	set(s.seedName, seed.String())
	if _, err := r.Cookie(s.routesName); last > 0 || err == nil {
		set(s.routesName, strings.Join(backends[:last], routesSeparator))
	}
	if of.isNew() {
		set(s.firstPrefix+backends[last], "1")
	}
	for _, value := range s.firstsOf(r) { // the others have them now
		set(s.firstPrefix+value, "")
	}
}

// firstsOf returns the backends that a request's first cookies name.
func (s *Cookies) firstsOf(r *http.Request) (values []string) {
	for name := range cookiesOf(r) {
		if value, ok := strings.CutPrefix(name, s.firstPrefix); ok && isCookieValue(value) && len(values) < maxRoutes {
			values = append(values, value)
		}
	}
	return values
}
