// A gateway with several routes, each to its own group of backends.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/rota/rota/rotahttp"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// Each service gets its own transport, and so its own policy, health and retries.
	api, err := newTransport(rotahttp.Config{HealthPath: "/healthz"}, backend("api"), backend("api"))
	if err != nil {
		return err
	}
	defer api.Close()
	// Requests for one path stay on one backend, which keeps its cache warm.
	images, err := newTransport(rotahttp.Config{Key: rotahttp.PathKey}, backend("images"), backend("images"))
	if err != nil {
		return err
	}
	defer images.Close()

	cfg := rotahttp.HandlerConfig{}
	routes := http.NewServeMux()
	routes.Handle("/api/", rotahttp.NewProxy(api, cfg))
	routes.Handle("GET /images/", http.StripPrefix("/images", rotahttp.NewProxy(images, cfg)))

	// In your program:
	//	server := &http.Server{Addr: ":8080", Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	//	return server.ListenAndServe()
	gateway := httptest.NewServer(routes)
	defer gateway.Close()
	for _, path := range []string{"/api/users", "/images/cat.png", "/other"} {
		response, err := http.Get(gateway.URL + path)
		if err != nil {
			return err
		}
		_, _ = io.Copy(os.Stdout, response.Body)
		response.Body.Close()
	}
	return nil
}

func newTransport(cfg rotahttp.Config, addresses ...string) (*rotahttp.Transport, error) {
	backends, err := rotahttp.Backends(addresses...)
	if err != nil {
		return nil, err
	}
	return rotahttp.NewTransport(backends, cfg)
}

// backend stands in for one of your servers, and returns its address.
func backend(service string) string {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, service, "got", r.URL.Path)
	})).URL
}
