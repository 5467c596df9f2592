// One http.Client for several services, each with its own backends.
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
	dead := standIn("users")
	dead.Close()
	services := map[string][]string{
		"users":  {dead.URL, standIn("users").URL},
		"orders": {standIn("orders").URL, standIn("orders").URL},
	}

	transports := rotahttp.ByHost{"": http.DefaultTransport} // "" takes every other host
	for name, addresses := range services {
		backends, err := rotahttp.Backends(addresses...)
		if err != nil {
			return err
		}
		transport, err := rotahttp.NewTransport(backends, rotahttp.Config{})
		if err != nil {
			return err
		}
		defer transport.Close()
		transports[name] = transport
	}
	client := &http.Client{Transport: transports}

	// One of the two requests for users meets the dead backend, and goes to the other.
	for _, url := range []string{"http://users/1", "http://users/2", "http://orders/3"} {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		_, _ = io.Copy(os.Stdout, response.Body)
		response.Body.Close()
	}
	return nil
}

// standIn plays one of your servers.
func standIn(service string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the", service, "service answers", r.URL.Path)
	}))
}
