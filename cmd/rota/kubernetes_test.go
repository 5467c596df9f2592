//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestProxySharesWorkBetweenServices(t *testing.T) {
	t.Parallel()
	ports := map[string]string{}
	for _, service := range []string{"api", "canary"} {
		ports[service] = strings.TrimPrefix(backend(t, service), "http://127.0.0.1:")
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("watch") != "" {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		_, service, _ := strings.Cut(r.FormValue("labelSelector"), "=")
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1"},"items":[{"addressType":"IPv4","ports":[{"name":"http","port":%s}],`+
			`"endpoints":[{"addresses":["127.0.0.1"],"targetRef":{"name":"%s-0"}}]}]}`, ports[service], service)
	}))
	t.Cleanup(api.Close)

	p := startProxy(t, "--kubernetes-server", api.URL, "--kubernetes-pod-names", "--status", "0",
		"--kubernetes", "default/api:http=75", "--kubernetes", "default/canary=25")
	counts := map[string]int{}
	for range 40 {
		counts[p.get("/")]++
	}
	assert.Equal(t, map[string]int{"api": 30, "canary": 10}, counts)
	assert.Contains(t, get(t, "http://"+p.await(`status\S* .*?(127\.0\.0\.1:\d+)`)+"/metrics"), "default/canary-0")
}

func TestMistakesInKubernetesFlags(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"--kubernetes a/b=10% ":                                 "must be a whole number",
		"--kubernetes a/b=":                                     "must be a whole number",
		"--kubernetes a/b=-1":                                   "must be from 0",
		"--kubernetes a/b=0":                                    "no feed has a share",
		"--kubernetes a/b --kubernetes a/c=1":                   "give every Service a share",
		"--kubernetes a/b=1 --kubernetes A/B=2":                 "names a/b twice",
		"--kubernetes a/b=1 --kubernetes a/c=1 --policy atomic": "a policy that takes weights",
		"--kubernetes-pod-names 127.0.0.1:1":                    "needs --kubernetes",
	} {
		_, err := rota(t, "proxy "+line)
		assert.ErrorContains(t, err, want, line)
	}
}
