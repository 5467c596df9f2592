// A gateway that reads its routes from a file, and reads it again on SIGHUP.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Println("usage: gateway 127.0.0.1:8080 routes.json")
		return
	}
	transport, err := rotahttp.NewTransport(nil, rotahttp.Config{})
	if err != nil {
		log.Fatal(err)
	}
	g, hangups := &gateway{transport: transport}, make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if err := g.load(os.Args[2]); err != nil {
		log.Fatal(err)
	}
	go func() {
		for range hangups {
			if err := g.load(os.Args[2]); err != nil {
				log.Print("keeping the old routes: ", err)
			}
		}
	}()
	log.Fatal((&http.Server{Addr: os.Args[1], Handler: g, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe())
}

// A gateway has one transport for all routes and reloads, so they share health and connections.
type gateway struct {
	transport *rotahttp.Transport
	routes    atomic.Pointer[http.ServeMux]
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.routes.Load().ServeHTTP(w, r) }

// load changes nothing if the file is bad.
func (g *gateway) load(path string) (err error) {
	defer func() {
		if bad := recover(); bad != nil { // ServeMux refuses a pattern in this way
			err = fmt.Errorf("%v", bad)
		}
	}()
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var file struct {
		Backends, Canaries []string
		HealthPath         string `json:"health_path"`
		Routes             []struct{ Pattern, Timeout string }
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return fmt.Errorf("%s must be JSON in UTF-8: %w", path, err)
	}
	if len(file.Backends) == 0 || len(file.Routes) == 0 || decoder.More() {
		return errors.New("the file must be one object, with backends and routes")
	}
	members, err := rotahttp.Backends(slices.Concat(file.Backends, file.Canaries)...)
	if err != nil {
		return err
	}
	for i, m := range members {
		if slices.ContainsFunc(members[:i], func(other upstream.Member[*url.URL]) bool { return other.ID == m.ID }) {
			return fmt.Errorf("%s is listed twice", m.ID)
		}
		if i < len(file.Backends) {
			members[i].Priority = 1 // so a request that may use a canary goes there first
		}
	}
	routes := http.NewServeMux()
	for _, route := range file.Routes {
		timeout, err := time.ParseDuration(route.Timeout)
		if err != nil || timeout <= 0 {
			return fmt.Errorf("route %q has the timeout %q, and needs one such as \"2s\"", route.Pattern, route.Timeout)
		}
		rules := rotahttp.Rules{Timeout: timeout, ResponseTimeout: timeout, Only: canaryByHeader}
		routes.Handle(route.Pattern, rotahttp.NewProxy(g.transport.With(rules), rotahttp.HandlerConfig{}))
	}
	if err := g.transport.Reconfigure(rotahttp.Config{HealthPath: file.HealthPath}); err != nil {
		return err
	}
	g.routes.Store(routes)
	return g.transport.Group().Update(members)
}

// canaryByHeader keeps a request from the canaries, unless it asks for them.
func canaryByHeader(r *http.Request, m upstream.Member[*url.URL]) bool {
	return m.Priority == 1 || r.Header.Get("X-Canary") == "always"
}
