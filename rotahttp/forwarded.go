package rotahttp

import (
	"net"
	"net/http"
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

// forward sets the X-Forwarded headers in out. Those that the peer sent are still
// in out only if the peer is trusted.
func forward(in *http.Request, out http.Header) {
	values := new([3]string) // one allocation for all three
	if peer, _, err := net.SplitHostPort(in.RemoteAddr); err != nil {
		delete(out, "X-Forwarded-For")
	} else {
		if values[0] = peer; len(out["X-Forwarded-For"]) > 0 {
			values[0] = strings.Join(out["X-Forwarded-For"], ", ") + ", " + peer
		}
		out["X-Forwarded-For"] = values[0:1:1]
	}
	if values[1] = in.Host; out["X-Forwarded-Host"] == nil {
		out["X-Forwarded-Host"] = values[1:2:2]
	}
	if values[2] = "http"; in.TLS != nil {
		values[2] = "https"
	}
	if out["X-Forwarded-Proto"] == nil {
		out["X-Forwarded-Proto"] = values[2:3:3]
	}
}

// describesClient allows for underscores, which CGI and its heirs read as hyphens.
func describesClient(name string) bool {
	if !strings.HasPrefix(name, "X") {
		return name == "Forwarded"
	}
	name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip"
}
