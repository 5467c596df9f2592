package rotahttp

import (
	"net/http"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp/internal/proxy"
)

// HeaderKey returns a [Config.Key] that is the value of a header. Here and in the
// other keys, requests that lack the value are spread at random.
func HeaderKey(name string) func(*http.Request) rota.Key {
	name = http.CanonicalHeaderKey(name)
	if name == "Host" { // net/http keeps this one apart
		return func(r *http.Request) rota.Key { return rota.StringKey(r.Host) }
	}
	return func(r *http.Request) rota.Key { return rota.StringKey(r.Header.Get(name)) }
}

// CookieKey returns a [Config.Key] that is the value of a cookie.
func CookieKey(name string) func(*http.Request) rota.Key {
	return func(r *http.Request) rota.Key {
		cookie, err := r.Cookie(name)
		if err != nil {
			return rota.NoKey
		}
		return rota.StringKey(cookie.Value)
	}
}

// QueryKey returns a [Config.Key] that is the value of a query parameter.
func QueryKey(name string) func(*http.Request) rota.Key {
	return func(r *http.Request) rota.Key { return rota.StringKey(r.URL.Query().Get(name)) }
}

// PathKey is a [Config.Key] that is the request's decoded path.
func PathKey(r *http.Request) rota.Key { return rota.StringKey(r.URL.Path) }

// ClientKey is a [Config.Key] that is the client's IP address, as text. It looks
// past [HandlerConfig.TrustedProxies].
func ClientKey(r *http.Request) rota.Key {
	client := proxy.ClientAddr(r)
	if !client.IsValid() {
		return rota.NoKey
	}
	return rota.StringKey(client.String())
}
