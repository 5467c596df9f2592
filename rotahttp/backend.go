package rotahttp

import (
	"fmt"
	"net/url"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/internal/protocol/address"
	"github.com/rota/rota/upstream"
)

// Backends returns a member for each address, which is "host:port", a URL with the
// scheme http, https or h2c and no path, or "unix:/path" for HTTP/1 over a socket.
// A member's ID is its full URL.
func Backends(addresses ...string) ([]upstream.Member[*url.URL], error) {
	members := make([]upstream.Member[*url.URL], len(addresses))
	for i, text := range addresses {
		u, err := address.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("rotahttp: %w", err)
		}
		members[i] = address.Member(u)
	}
	return members, nil
}

func checkBackend(u *url.URL) error {
	if u != nil && u.Scheme == "unix" && u.Host == "" && u.Path != "" {
		return nil
	}
	if u == nil || u.Host == "" || u.Path != "" && u.Path != "/" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c" {
		return fmt.Errorf("rotahttp: backend %q must be http://, https:// or h2c:// and a host, with no path, or unix:// and a path", redact.URL(u.Redacted()))
	}
	return nil
}
