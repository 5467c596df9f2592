package proxy

import (
	"crypto/rand"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// This file has the rules that RFC 9110, sections 7.6 and 7.8, gives an intermediary.

// isHopByHop reports whether a field is for one connection only. connection has the
// values of the message's Connection field, which may name more.
func isHopByHop(name string, connection []string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings":
		return true
	}
	return connection != nil && httpguts.HeaderValuesContainsToken(connection, name)
}

// copyEndToEnd adds the fields that may be forwarded. From an untrusted peer, those that
// describe the client may not.
func copyEndToEnd(to, from http.Header, connection []string, untrusted bool) {
	for name, values := range from {
		switch {
		case isHopByHop(name, connection), untrusted && describesClient(name):
		case to[name] == nil:
			to[name] = slices.Clip(values)
		default:
			to[name] = slices.Concat(to[name], values)
		}
	}
}

// offersUpgrade reports whether a request has an offer that may be forwarded.
func offersUpgrade(r *http.Request) bool {
	offers := r.Header["Upgrade"]
	if offers == nil || r.ProtoMajor != 1 || r.ProtoMinor == 0 || !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return false
	}
	// After an upgrade to HTTP/2 or TLS, the client's later requests would reach
	// the backend unseen.
	for _, protocol := range protocols(offers) {
		if name, _, _ := strings.Cut(protocol, "/"); strings.Contains(name, "h2c") || name == "h2" || name == "http" || name == "tls" {
			return false
		}
	}
	return len(protocols(offers)) > 0
}

// protocols returns the entries of an Upgrade field, in lower case.
func protocols(values []string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(values, ",")), func(c rune) bool { return c == ',' || c == ' ' || c == '\t' })
}

// maxForwards returns how many more proxies may forward a request, if it says.
func maxForwards(r *http.Request) (n uint64, limited bool) {
	if r.Method != http.MethodOptions && r.Method != http.MethodTrace {
		return 0, false
	}
	text := r.Header.Get("Max-Forwards")
	n, _ = strconv.ParseUint(text, 10, 64) // too large a number gives the largest
	return min(n, math.MaxInt32), text != "" && strings.Trim(text, "0123456789") == ""
}

func countDownMaxForwards(in *http.Request, out http.Header) {
	if n, limited := maxForwards(in); limited {
		out["Max-Forwards"] = []string{strconv.FormatUint(n-1, 10)}
	}
}

// maxPasses is how often one request may pass one proxy. Services that call each
// other through it, and copy their headers, make a few passes. A loop makes more.
const maxPasses = 8

// loopField is the field of RFC 8586. Via would do too, but nginx does not compress its
// answer to a request that has one.
const loopField = "Cdn-Loop"

// A loopMark is a proxy's entry in that field. It is random, so it shows nothing about the
// host and differs from every other proxy's.
type loopMark [1]string

func newLoopMark() *loopMark { return &loopMark{"rota-" + strings.ToLower(rand.Text()[:8])} }

func (m *loopMark) add(out http.Header) {
	if earlier := out[loopField]; earlier != nil {
		out[loopField] = []string{strings.Join(earlier, ", ") + ", " + m[0]}
	} else {
		out[loopField] = m[:]
	}
}

func (m *loopMark) looped(r *http.Request) bool {
	passes := 0
	for _, value := range r.Header[loopField] {
		passes += strings.Count(value, m[0])
	}
	return passes >= maxPasses
}
