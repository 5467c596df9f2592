package rotahttp

import (
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
)

// trust lists the proxies whose word about the client is believed.
type trust []netip.Prefix

func (t trust) includes(addr netip.Addr) bool {
	return slices.ContainsFunc(t, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// client follows X-Forwarded-For back from the peer for as long as the hop that
// wrote each entry is trusted. Anybody can have written the entries before that.
func (t trust) client(peer netip.Addr, header http.Header) netip.Addr {
	client := peer
	if !t.includes(client) {
		return client
	}
	hops := strings.Split(strings.Join(header["X-Forwarded-For"], ","), ",")
	for _, hop := range slices.Backward(hops) {
		earlier := parseHop(strings.TrimSpace(hop))
		if !earlier.IsValid() || !t.includes(client) {
			break
		}
		client = earlier
	}
	return client
}

func peerOf(r *http.Request) netip.Addr { return parseHop(r.RemoteAddr) }

// parseHop reads an address with or without a port, or returns the zero Addr.
func parseHop(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(text)
	}
	return addr.Unmap().WithZone("")
}

// forward sets the X-Forwarded headers.
func (t trust) forward(peer netip.Addr, r *httputil.ProxyRequest) {
	in, out := r.In.Header, r.Out.Header
	if !t.includes(peer) {
		for name := range out {
			if describesClient(name) {
				delete(out, name)
			}
		}
		r.SetXForwarded()
		return
	}
	if hops := in["X-Forwarded-For"]; hops != nil {
		out["X-Forwarded-For"] = hops
	}
	r.SetXForwarded()
	for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := in[name]; values != nil {
			out[name] = values
		}
	}
}

// describesClient allows for underscores, which CGI and its heirs read as hyphens.
func describesClient(name string) bool {
	if !strings.HasPrefix(name, "X") {
		return false
	}
	name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip"
}
