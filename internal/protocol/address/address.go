// Package address reads a backend's address as people type it.
package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream"
)

var (
	defaultPorts = map[string]string{"http": "80", "https": "443", "h2c": "80"}
	hostName     = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]*(\.[a-z0-9_-]+)*\.?$`)
	numeric      = regexp.MustCompile(`^[0-9.]+$`)
)

// Parse reads "scheme://host:port", "host:port" for HTTP, or "unix:/path". Every spelling of
// one address gives the same URL.
func Parse(text string) (*url.URL, error) {
	u, err := parse(text)
	if err != nil {
		text = redact.URL(text)
		if at := strings.LastIndexByte(text, '@'); at >= 0 { // however malformed, no address has a use for what comes before
			text = "..." + text[at:]
		}
		return nil, fmt.Errorf("address %.80q: %w", text, err)
	}
	return u, nil
}

// Member returns a URL as a member. Its text is the ID, which decides where hashed
// keys land, so that text must never change.
func Member(u *url.URL) upstream.Member[*url.URL] {
	return upstream.Member[*url.URL]{ID: u.String(), Value: u}
}

func parse(text string) (*url.URL, error) {
	if scheme, rest, _ := strings.Cut(text, ":"); strings.EqualFold(scheme, "unix") && strings.Trim(rest, "0123456789") != "" {
		return parseSocket(rest) // but "unix:80" is a host and a port
	}
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if scheme = strings.ToLower(scheme); !hasScheme {
		scheme, rest = "http", text
	}
	rest = strings.TrimSuffix(rest, "/")
	switch {
	case defaultPorts[scheme] == "":
		return nil, errors.New("the scheme must be http, https or h2c, or unix for a socket")
	case strings.ContainsAny(rest, "/?#@"):
		return nil, errors.New("it must have no path, query or user name")
	case strings.Count(rest, ":") > 1 && !strings.HasPrefix(rest, "["):
		return nil, errors.New("too many colons; an IPv6 address goes in brackets, as in [::1]:80")
	case !strings.Contains(rest, ":") || strings.HasSuffix(rest, "]"):
		if !hasScheme {
			return nil, errors.New("it needs a port, as in host:80")
		}
		rest += ":" + defaultPorts[scheme]
	}
	host, portText, err := net.SplitHostPort(rest)
	if err != nil {
		return nil, errors.New("it must be host:port")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return nil, errors.New("the port must be a number from 1 to 65535")
	}
	if host, err = canonicalHost(host); err != nil {
		return nil, err
	}
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.FormatUint(port, 10))}, nil
}

// Linux has room for 107 bytes in a socket's path.
const longestSocketPath = 107

func parseSocket(text string) (*url.URL, error) {
	name := strings.TrimPrefix(text, "//")
	switch {
	case !strings.HasPrefix(name, "/") || strings.HasSuffix(name, "/"):
		return nil, errors.New("a socket needs its full path, as in unix:/run/app.sock")
	case len(name) > longestSocketPath:
		return nil, fmt.Errorf("a socket's path may have at most %d bytes", longestSocketPath)
	}
	return &url.URL{Scheme: "unix", Path: path.Clean(name)}, nil
}

func canonicalHost(host string) (string, error) {
	if ip, err := netip.ParseAddr(strings.Replace(host, "%25", "%", 1)); err == nil {
		if ip.Zone() == "" || hostName.MatchString(strings.ToLower(ip.Zone())) {
			return ip.Unmap().String(), nil
		}
	}
	if host = strings.ToLower(host); len(host) > 254 || !hostName.MatchString(host) || numeric.MatchString(host) {
		return "", errors.New("the host must be an IP address or an ASCII name")
	}
	return host, nil
}
