package rotahttp

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/rota/rota/rotahttp/internal/connect"
)

// ByHost is an [http.RoundTripper] that chooses a transport by the host in a request's
// URL, so that one [http.Client] can call several services.
//
// A key is a host, with or without a port, in any letter case. One with the port comes
// first, and a URL with no port has its scheme's. The key "" takes every other host, as
// for [http.DefaultTransport]. Without it, a request to another host fails. Do not change
// the map while it is in use.
type ByHost map[string]http.RoundTripper

// RoundTrip sends the request with its host's transport.
func (b ByHost) RoundTrip(r *http.Request) (*http.Response, error) {
	for _, host := range []string{connect.HostPort(r.URL), r.URL.Host, r.URL.Hostname(), ""} {
		for key, transport := range b {
			if transport != nil && strings.EqualFold(key, host) {
				if key != "" && (r.URL.Port() == "" || host == r.URL.Host) { // another port may be another server
					r = chosenFor(r)
				}
				return transport.RoundTrip(r)
			}
		}
	}
	if r.Body != nil {
		_ = r.Body.Close() // a RoundTripper must, even when it fails
	}
	return nil, fmt.Errorf("rotahttp: ByHost has no transport for %.80q", r.URL.Host)
}

// CloseIdleConnections passes the call on to each transport that has the method.
func (b ByHost) CloseIdleConnections() {
	for _, transport := range b {
		(&http.Client{Transport: transport}).CloseIdleConnections()
	}
}
