package rotahttp

import (
	"fmt"
	"net/url"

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
