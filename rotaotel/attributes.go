package rotaotel

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
)

// methods are those that a metric may name. A client can make up any number of others.
type methods []string

func knownMethods() methods {
	list := cmp.Or(os.Getenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"), "GET,HEAD,POST,PUT,DELETE,CONNECT,OPTIONS,TRACE,PATCH,QUERY")
	return strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })
}

// of returns a span's name and the attributes for a request's method.
func (m methods) of(r *http.Request) (spanName string, common, spanOnly []attribute.KeyValue) {
	const key = "http.request.method"
	name := cmp.Or(r.Method, http.MethodGet)
	if slices.Contains(m, name) {
		return name, []attribute.KeyValue{attribute.String(key, name)}, nil
	}
	return "HTTP", []attribute.KeyValue{attribute.String(key, "_OTHER")}, []attribute.KeyValue{text(key+"_original", name)}
}

// endpoint returns the attributes prefix.address and prefix.port.
func endpoint(prefix, host, scheme string) []attribute.KeyValue {
	u := url.URL{Host: host}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		if port = 80; scheme == "https" {
			port = 443
		}
	}
	return []attribute.KeyValue{text(prefix+".address", u.Hostname()), attribute.Int(prefix+".port", port)}
}

// peer returns network.peer.address and its port, or nothing for a host name, which the conventions do not allow there.
func peer(host, scheme string) []attribute.KeyValue {
	if _, err := netip.ParseAddr((&url.URL{Host: host}).Hostname()); err != nil {
		return nil
	}
	return endpoint("network.peer", host, scheme)
}

func statusCode(status int) attribute.KeyValue {
	return attribute.Int("http.response.status_code", status)
}

func protocolVersion(major, minor int) attribute.KeyValue {
	version := strconv.Itoa(major)
	if major == 1 {
		version += "." + strconv.Itoa(min(minor, 1)) // net/http accepts HTTP/1.9, and speaks 1.1 to it
	}
	return attribute.String("network.protocol.version", version)
}

// text is an attribute whose value comes from a peer.
func text(key, value string) attribute.KeyValue { return attribute.String(key, validText(value)) }

// validText is needed because OTLP cannot encode a batch that has any invalid UTF-8.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
