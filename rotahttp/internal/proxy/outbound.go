package proxy

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"

	"golang.org/x/net/http/httpguts"
)

// outbound makes the request for the backend. It leaves in unchanged.
func (p *proxy) outbound(state *requestState, in *http.Request, body io.ReadCloser) *http.Request {
	both := &struct { // one allocation
		request http.Request
		url     url.URL
	}{*in.WithContext(state), *in.URL}
	out := &both.request
	out.URL, out.Body, out.Close = &both.url, body, false

	if out.URL.Scheme == "https" {
		out.URL.Scheme = "http" // the client's TLS has ended here, so any backend will do
	}
	out.URL.RawQuery = forwardedQuery(in.URL.RawQuery, p.cfg.RawTarget)

	trusted := trustedProxies(p.cfg.TrustedProxies).includes(state.peer)
	out.Header = make(http.Header, len(in.Header)+addedHeaders)
	copyEndToEnd(out.Header, in.Header, in.Header["Connection"], !trusted)
	out.Header[idHeader] = state.writer.id[:]
	forward(in, state.peer, out.Header)
	p.mark.add(out.Header)
	countDownMaxForwards(in, out.Header)
	if httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers") {
		out.Header["Te"] = []string{"trailers"} // gRPC servers require it
	}
	if offersUpgrade(in) {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, in.Header["Upgrade"]
	}
	if !in.ProtoAtLeast(1, 1) {
		delete(out.Header, "Expect") // such a client does not wait for 100 Continue
	}

	if p.cfg.Rewrite != nil {
		out.Header = out.Header.Clone() // its values are still in's
		rewritten := &httputil.ProxyRequest{In: in.WithContext(state), Out: out}
		p.cfg.Rewrite(rewritten)
		out = rewritten.Out
	}
	if _, set := out.Header["User-Agent"]; !set && out.Header != nil {
		out.Header["User-Agent"] = nil // or the default of Go's clients would be sent
	}
	dropLookalikes(out.Header, in.Header)
	if p.cfg.RawTarget && out.URL != nil {
		keepRawPath(out.URL)
	}
	return out
}

// addedHeaders are the request ID, CDN-Loop and three X-Forwarded headers.
const addedHeaders = 5
