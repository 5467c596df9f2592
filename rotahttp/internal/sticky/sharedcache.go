package sticky

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// keepFromSharedCaches reports whether a response may carry a client's own cookie, and
// if so makes it private. Set-Cookie alone stops no cache (RFC 9111, section 7.3).
//
// A response that its backend means to be shared is left alone. A CDN that strips cookies
// from requests for files could otherwise never store one. But if the backend sets a cookie
// too, it may be starting a session, which must stay there.
func keepFromSharedCaches(method string, r *http.Response) bool {
	if r.Header == nil {
		r.Header = http.Header{}
	}
	h, read := r.Header, method == http.MethodGet || method == http.MethodHead
	switch {
	case r.StatusCode == http.StatusSwitchingProtocols:
		return true
	case read && h["Set-Cookie"] == nil && meantToBeShared(h):
		return false
	}
	dropOverrides(h)
	control := directives(h["Cache-Control"])
	if hasDirective(control, "no-store") || !read && control == nil && h["Expires"] == nil {
		return true // no cache stores it as it is
	}
	control = slices.DeleteFunc(control, func(d string) bool {
		name, _, _ := strings.Cut(strings.ToLower(d), "=")
		return name == "public" || name == "s-maxage" || name == "private" // which may name only some fields
	})
	h["Cache-Control"] = []string{strings.Join(append(control, "private"), ", ")}
	return true
}

const (
	surrogateControl = "Surrogate-Control" // of Varnish, Fastly and others
	accelExpires     = "X-Accel-Expires"   // of nginx
)

// overridesCacheControl reports whether some shared caches obey a field in place of Cache-Control.
func overridesCacheControl(name string) bool {
	return strings.HasSuffix(name, "-Cache-Control") || name == surrogateControl || name == accelExpires
}

// dropOverrides removes whatever would let a cache store a response that is private.
func dropOverrides(h http.Header) {
	// A directive such as content="ESI/1.0" asks the cache to assemble the page.
	processing := slices.DeleteFunc(directives(h[surrogateControl]), func(d string) bool { return !hasPrefixFold(d, "content=") })
	for name := range h {
		if overridesCacheControl(name) && (name != accelExpires || h.Get(name) != "0") { // 0 forbids storing
			delete(h, name)
		}
	}
	if len(processing) > 0 { // Varnish ignores "private" in a response that has this field
		h[surrogateControl] = []string{strings.Join(append(processing, "no-store"), ", ")}
	}
}

// meantToBeShared reports whether a response gives shared caches a time for which to serve it.
func meantToBeShared(h http.Header) bool {
	if nginxStores(h.Get(accelExpires)) {
		return true
	}
	for name, values := range h {
		if overridesCacheControl(name) {
			if seconds, _ := sharedLifetime(directives(values)); seconds > 0 {
				return true
			}
		}
	}
	if seconds, stated := sharedLifetime(directives(h["Cache-Control"])); stated || h["Expires"] == nil {
		return seconds > 0
	}
	expires, err := http.ParseTime(h.Get("Expires"))
	return err == nil && time.Until(expires) > 0
}

// nginxStores takes a number of seconds, or @ and a Unix time.
func nginxStores(expires string) bool {
	number, absolute := strings.CutPrefix(expires, "@")
	seconds, err := strconv.ParseInt(number, 10, 64)
	return err == nil && seconds > 0 && (!absolute || seconds > time.Now().Unix())
}

// sharedLifetime includes the grace period, in which a cache serves a response that is stale.
func sharedLifetime(control []string) (seconds int64, stated bool) {
	if hasDirective(control, "private") || hasDirective(control, "no-store") || hasDirective(control, "no-cache") {
		return 0, true
	}
	for _, prefix := range []string{"s-maxage=", "max-age="} {
		if seconds, stated = secondsOf(control, prefix); stated {
			break
		}
	}
	if stated && !hasDirective(control, "must-revalidate") && !hasDirective(control, "proxy-revalidate") {
		grace, _ := secondsOf(control, "stale-while-revalidate=")
		seconds += grace
	}
	return seconds, stated
}

// secondsOf reads the first directive with a prefix. In Surrogate-Control its value may have a
// grace period and the name of the cache that it is for, as in max-age=30+600;edge.
func secondsOf(control []string, prefix string) (seconds int64, stated bool) {
	i := slices.IndexFunc(control, func(d string) bool { return hasPrefixFold(d, prefix) })
	if i < 0 {
		return 0, false
	}
	value, _, _ := strings.Cut(control[i][len(prefix):], ";")
	for part := range strings.SplitSeq(strings.Trim(value, `" `), "+") {
		n, _ := strconv.ParseUint(part, 10, 31) // the largest after an overflow, and otherwise 0 after an error
		seconds += int64(n)
	}
	return seconds, true
}

func hasDirective(control []string, name string) bool {
	return slices.ContainsFunc(control, func(d string) bool { return strings.EqualFold(d, name) })
}

// directives splits a field at the commas that are outside quotes. It leaves out a
// directive whose quote never ends, since that would swallow any that were added.
func directives(lines []string) (all []string) {
	for _, line := range lines {
		line += ","
		start, quoted := 0, false
		for i := 0; i < len(line); i++ {
			switch c := line[i]; {
			case c == '\\' && quoted:
				i++
			case c == '"':
				quoted = !quoted
			case c == ',' && !quoted:
				if d := strings.TrimSpace(line[start:i]); d != "" {
					all = append(all, d)
				}
				start = i + 1
			}
		}
	}
	return all
}
