package sticky

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// This file has the sticky cookie's attributes, and what browsers do with them.

// Config has the Sticky fields of rotahttp.HandlerConfig.
type Config struct {
	Name, Path, Domain string
	SameSite           http.SameSite
	MaxAge             time.Duration
}

// Check returns an error if a setting is invalid, or would make browsers refuse the cookie.
// Its text begins with the name of the field in rotahttp.HandlerConfig.
func (c Config) Check() error {
	name, path, domain := c.Name, c.Path, c.Domain
	switch {
	case name == "" && (path != "" || domain != "" || c.SameSite != 0 || c.MaxAge != 0):
		return errors.New("StickyCookie is empty, but the cookie's attributes are set")
	case name == "":
		return nil
	case (&http.Cookie{Name: name}).Valid() != nil:
		return fmt.Errorf("StickyCookie is %q, which is not a valid cookie name", name)
	case path != "" && (path[0] != '/' || strings.ContainsAny(path, " ?#\"") || (&http.Cookie{Name: name, Path: path}).Valid() != nil):
		return fmt.Errorf("StickyPath is %q, must be a path as a browser sends it, such as /shop", path)
	case (&http.Cookie{Name: name, Domain: domain}).Valid() != nil:
		return fmt.Errorf("StickyDomain is %q, must be a domain such as example.com, with no scheme or port", domain)
	case hasPrefixFold(name, "__Host-") && (domain != "" || path != "" && path != "/"):
		return fmt.Errorf("StickyCookie is %q, and browsers refuse a __Host- cookie with StickyDomain or StickyPath", name)
	case c.SameSite != 0 && (c.SameSite < http.SameSiteLaxMode || c.SameSite > http.SameSiteNoneMode):
		return fmt.Errorf("StickySameSite is %d, must be http.SameSiteLaxMode, SameSiteStrictMode or SameSiteNoneMode", c.SameSite)
	case c.MaxAge != 0 && c.MaxAge < time.Second:
		return fmt.Errorf("StickyMaxAge is %v, must be at least 1s", c.MaxAge)
	}
	return nil
}

// cookie returns the cookie of a valid configuration, with no value.
func (c Config) cookie() http.Cookie {
	return http.Cookie{
		Name: c.Name, Path: cmp.Or(c.Path, "/"), Domain: c.Domain, HttpOnly: true,
		SameSite: cmp.Or(c.SameSite, http.SameSiteLaxMode), MaxAge: int(min(c.MaxAge/time.Second, math.MaxInt32)),
		Secure: c.SameSite == http.SameSiteNoneMode || hasPrefixFold(c.Name, "__Host-") || hasPrefixFold(c.Name, "__Secure-"),
	}
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// mayBeWithheld reports whether a browser that has the cookie would leave it out of r.
// It may still store one from the response, which would end the session that it has.
func mayBeWithheld(c *http.Cookie, r *http.Request) bool {
	switch {
	case !pathMatches(c.Path, r.URL.EscapedPath()):
		return true
	case c.SameSite == http.SameSiteNoneMode:
		return false
	case c.SameSite == http.SameSiteLaxMode && wire.Safe(r.Method) && cmp.Or(r.Header.Get("Sec-Fetch-Dest"), "document") == "document":
		return false
	default:
		return isCrossSite(r)
	}
}

// pathMatches is the rule of RFC 6265, section 5.1.4.
func pathMatches(cookie, request string) bool {
	rest, ok := strings.CutPrefix(request, cookie)
	return cookie == "/" || ok && (rest == "" || rest[0] == '/' || strings.HasSuffix(cookie, "/"))
}

func isCrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "cross-site"
	}
	// Browsers send that field only over https and to loopback.
	source := cmp.Or(r.Header.Get("Origin"), r.Referer())
	if source == "" {
		return false
	}
	from, err := url.Parse(source)
	return err != nil || siteOf(from.Hostname()) != siteOf((&url.URL{Host: r.Host}).Hostname())
}

// siteOf returns a name's last two labels. The exact rule needs the list of public suffixes.
// Without it two sites under co.uk pass for one, but one site is never taken for two.
func siteOf(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	return strings.Join(labels[max(len(labels)-2, 0):], ".")
}
