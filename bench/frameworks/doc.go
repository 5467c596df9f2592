// Package frameworks tests the proxy behind gin and echo, and the transport under Caddy's reverse_proxy.
package frameworks
