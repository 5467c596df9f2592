package http1

import (
	"cmp"
	"fmt"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// This file writes the head of a request. All text from the caller is checked here,
// so that none can end a line, and the framing headers are always our own.

// chunked is the body length of a request whose length is unknown.
const chunked = -1

// bodyLength returns how many bytes of body follow the head, or chunked.
func bodyLength(r *http.Request) (int64, error) {
	switch {
	case !wire.HasBody(r) && r.ContentLength > 0:
		return 0, fmt.Errorf("ContentLength is %d, but there is no body", r.ContentLength)
	case !wire.HasBody(r):
		return 0, nil
	case r.ContentLength <= 0 || slices.Contains(r.TransferEncoding, "chunked"):
		return chunked, nil
	default:
		return r.ContentLength, nil
	}
}

func appendHead(b []byte, r *http.Request, length int64) ([]byte, error) {
	host, err := httpguts.PunycodeHostPort(cmp.Or(r.Host, r.URL.Host))
	if err != nil || !httpguts.ValidHostHeader(host) {
		return b, fmt.Errorf("invalid Host %.80q", r.Host)
	}
	if b, err = appendRequestLine(b, r, host); err != nil {
		return b, err
	}
	b = appendField(b, "Host", withoutZone(host))
	if _, set := r.Header["User-Agent"]; !set {
		b = appendField(b, "User-Agent", "Go-http-client/1.1") // as net/http does
	}
	if r.Close && !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "close") {
		b = appendField(b, "Connection", "close")
	}
	switch {
	case length == chunked:
		b = appendField(b, "Transfer-Encoding", "chunked")
		for name := range r.Trailer {
			if !httpguts.ValidHeaderFieldName(name) || isFraming(name) {
				return b, fmt.Errorf("invalid trailer name %.80q", name)
			}
			b = appendField(b, "Trailer", name)
		}
	case length > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch:
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), length, 10), "\r\n"...)
	}
	return appendFields(b, r.Header)
}

func appendRequestLine(b []byte, r *http.Request, host string) ([]byte, error) {
	method, target := cmp.Or(r.Method, http.MethodGet), r.URL.RequestURI()
	if method == http.MethodConnect && r.URL.Path == "" {
		target = cmp.Or(r.URL.Opaque, host)
	}
	if !httpguts.ValidHeaderFieldName(method) { // both are tokens
		return b, fmt.Errorf("invalid method %.80q", method)
	}
	b = append(append(b, method...), ' ')
	for i := range len(target) {
		switch c := target[i]; {
		case c < ' ' || c == 0x7f:
			return b, fmt.Errorf("invalid control character in the URL %.80q", target)
		case c == ' ': // HTTP/2 can carry one in a query, but here it would end the target
			b = append(b, "%20"...)
		default:
			b = append(b, c)
		}
	}
	return append(b, " HTTP/1.1\r\n"...), nil
}

// appendFields writes a header or trailer section, and its empty line. Only the
// values of one name keep their order, which is all that has a meaning in HTTP.
func appendFields(b []byte, fields http.Header) ([]byte, error) {
	for name, values := range fields {
		if !httpguts.ValidHeaderFieldName(name) {
			return b, fmt.Errorf("invalid header field name %.80q", name)
		}
		if isFraming(name) {
			continue
		}
		if name == "User-Agent" && len(values) > 1 { // it may appear only once
			values = values[:1]
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return b, fmt.Errorf("invalid header field value for %q", name) // the value may be a secret
			}
			if value != "" || name != "User-Agent" { // an empty one means none, as in net/http
				b = appendField(b, name, textproto.TrimString(value))
			}
		}
	}
	return append(b, "\r\n"...), nil
}

func appendField(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}

// isFraming reports whether a field is one that only this package may write.
func isFraming(name string) bool {
	return isNamed(name, "Host") || isNamed(name, "Content-Length") || isNamed(name, "Transfer-Encoding") || isNamed(name, "Trailer")
}

// withoutZone turns "[fe80::1%eth0]:80" into "[fe80::1]:80", as RFC 6874 requires.
func withoutZone(host string) string {
	zone, end := strings.IndexByte(host, '%'), strings.LastIndexByte(host, ']')
	if !strings.HasPrefix(host, "[") || zone < 0 || end < zone {
		return host
	}
	return host[:zone] + host[end:]
}
