// A picker inside httputil.ReverseProxy, with nothing else from rota.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"

	"github.com/rota/rota"
)

// balanced picks in the RoundTripper because, unlike Rewrite, it can fail.
type balanced struct{ hosts rota.Picker[string] }

func (b balanced) RoundTrip(r *http.Request) (*http.Response, error) {
	host, err := b.hosts.Pick(rota.NoKey)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "http", host
	return http.DefaultTransport.RoundTrip(r)
}

func main() {
	hosts := rota.NewAtomic([]string{backend("a"), backend("b")})
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   (*httputil.ProxyRequest).SetXForwarded,
		Transport: balanced{hosts},
	})
	defer proxy.Close()

	for range 3 {
		get(proxy.URL)
	}
	hosts.Update([]string{backend("c")}) // safe while requests are flowing
	get(proxy.URL)
}

func backend(name string) (host string) {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "served by", name)
	})).Listener.Addr().String()
}

func get(url string) {
	response, err := http.Get(url)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(os.Stdout, response.Body)
}
