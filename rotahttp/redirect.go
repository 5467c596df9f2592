package rotahttp

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

// A transport replaces the scheme and host of a request's URL. After a redirect to another
// host, that would send the request where its caller did not want it.

// A redirectSource says which request a transport answered with a redirect. It is in the
// context of the response's Request, which an http.Client shows to the request that follows.
type redirectSource struct {
	transport *core  // the same under any rules
	host      string // of the request's URL, before that was replaced
}

type redirectSourceKey struct{}

func (c *core) noteRedirect(r *http.Request, response *http.Response) {
	if response != nil && response.StatusCode/100 == 3 && response.Header["Location"] != nil && response.Request != nil {
		sent := response.Request
		response.Request = sent.WithContext(context.WithValue(sent.Context(), redirectSourceKey{}, redirectSource{c, r.URL.Host}))
	}
}

// checkRedirect refuses a request that follows one of c's own redirects to another host. After
// anybody else's, something has chosen c for the new host.
func (c *core) checkRedirect(r *http.Request) error {
	if r.Response == nil || r.Response.Request == nil || r.URL == nil {
		return nil
	}
	sent := r.Response.Request
	source, _ := sent.Context().Value(redirectSourceKey{}).(redirectSource)
	// A backend may also name itself by the Host that it got, or by its own address.
	if to := r.URL.Host; source.transport != c || sameHost(to, source.host) || sameHost(to, sent.Host) || sameHost(to, sent.URL.Host) {
		return nil
	}
	return fmt.Errorf("rotahttp: %.80q redirects to another host, %.80q; to follow that, use ByHost", source.host, r.URL.Host)
}

// chosenFor returns r with no trace of a redirect's source, so that checkRedirect allows it.
func chosenFor(r *http.Request) *http.Request {
	if r.Response == nil || r.Response.Request == nil {
		return r
	}
	r = new(*r)
	r.Response = new(*r.Response)
	sent := r.Response.Request
	r.Response.Request = sent.WithContext(context.WithValue(sent.Context(), redirectSourceKey{}, redirectSource{}))
	return r
}

// sameHost ignores the standard ports, since a host is the same one over http and https.
func sameHost(a, b string) bool {
	bare := func(host string) string { return strings.TrimSuffix(strings.TrimSuffix(host, ":80"), ":443") }
	return strings.EqualFold(bare(a), bare(b))
}
