package proxy

import (
	"net/url"
	"strings"
)

// This file decides the path and query that a backend gets. If it read them differently from
// the gateway's middleware, a client could get past that middleware's rules.

// maxParameters is the most that net/url parses. Of a longer query it returns none.
const maxParameters = 10_000

// forwardedQuery leaves out the parameters that net/url cannot parse, unless they are to be
// kept. The others keep their order and their spelling.
func forwardedQuery(query string, keepAll bool) string {
	query = strings.ReplaceAll(query, "#", "%23") // most servers would end the query there
	switch {
	case keepAll:
		return query
	case strings.Count(query, "&") >= maxParameters:
		return ""
	case parses(query):
		return query
	}
	var kept []string
	for parameter := range strings.SplitSeq(query, "&") {
		if parses(parameter) {
			kept = append(kept, parameter)
		}
	}
	return strings.Join(kept, "&")
}

func parses(query string) bool {
	_, err := url.QueryUnescape(query)
	return err == nil && !strings.Contains(query, ";")
}

// keepRawPath deals with a path that has a byte, such as | or a non-ASCII one,
// that should have been escaped. net/url would encode that path afresh, and turn
// its %2F into a slash.
func keepRawPath(u *url.URL) {
	if u.RawPath == "" || u.EscapedPath() == u.RawPath {
		return
	}
	if path, err := url.PathUnescape(u.RawPath); err != nil || path != u.Path {
		return // somebody has changed the path
	}
	if !strings.HasPrefix(u.RawPath, "//") && !strings.ContainsAny(u.RawPath, ` #\`) {
		u.Opaque = u.RawPath
		return
	}
	// A backend would read those as a host, the path's end or a slash. Keep the meaning.
	segments := strings.Split(u.RawPath, "/")
	for i, raw := range segments {
		segment, _ := url.PathUnescape(raw)
		segments[i] = url.PathEscape(segment)
	}
	u.RawPath = strings.Join(segments, "/")
}
