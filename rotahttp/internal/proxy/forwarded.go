package proxy

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// trustedProxies lists the proxies whose word about the client is believed.
type trustedProxies []netip.Prefix

func (t trustedProxies) includes(addr netip.Addr) bool {
	return slices.ContainsFunc(t, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// client follows X-Forwarded-For back from the peer for as long as the hop that
// wrote each entry is trusted. Anybody can have written the entries before that.
func (t trustedProxies) client(peer netip.Addr, header http.Header) netip.Addr {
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

// ClientAddr returns the address of a request's client, or the zero Addr. It looks past trusted
// proxies if a handler of this package has seen the request.
func ClientAddr(r *http.Request) netip.Addr {
	if state := stateOf(r.Context()); state != nil {
		return state.client
	}
	return peerOf(r)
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
func forward(in *http.Request, peer netip.Addr, out http.Header) {
	values := new([3]string) // one allocation for all three
	host, _, err := net.SplitHostPort(in.RemoteAddr)
	if err != nil && peer.IsValid() { // middleware has put a bare address there
		host = peer.String()
	}
	if host == "" {
		delete(out, "X-Forwarded-For")
	} else {
		if values[0] = host; len(out["X-Forwarded-For"]) > 0 {
			values[0] = strings.Join(out["X-Forwarded-For"], ", ") + ", " + host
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

// describesClient takes a name in its canonical form.
func describesClient(name string) bool {
	return name == "Forwarded" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-")
}

// dropLookalikes removes a field such as X_Forwarded_For, which could stand in for one that
// describes the client or that the message has too. CGI and its heirs read an underscore as
// a hyphen, and PHP a dot as well. A trusted proxy passes such fields on from its clients.
func dropLookalikes(h, received http.Header) {
	for name := range h {
		if strings.IndexByte(name, '_') < 0 && strings.IndexByte(name, '.') < 0 {
			continue
		}
		meant := http.CanonicalHeaderKey(strings.ReplaceAll(strings.ReplaceAll(name, "_", "-"), ".", "-"))
		if describesClient(meant) || h[meant] != nil || received[meant] != nil {
			delete(h, name)
		}
	}
}
