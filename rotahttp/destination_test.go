package rotahttp_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

func TestHTTPSRequestGoesOnlyToABackendWithTLS(t *testing.T) {
	t.Parallel()
	plain, secure := serve(t, answer(201)), serveAs(t, "https", answer(202))
	cfg := config{TLS: &tls.Config{RootCAs: secure.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}}
	onlyPlain, mixed := newRig(t, members(plain), cfg), newRig(t, members(plain, secure), cfg)
	for range 10 {
		_, err := (&http.Client{Transport: onlyPlain}).Get("https://users/")
		require.ErrorContains(t, err, "https")
		assert.ErrorContains(t, err, "TLS")
		response, err := (&http.Client{Transport: mixed}).Post("https://users/", "", strings.NewReader("secret"))
		require.NoError(t, err)
		assert.Equal(t, 202, readAll(t, response).StatusCode)
	}
	assert.Zero(t, plain.hits.Load())
	assert.Zero(t, onlyPlain.failures()+mixed.failures())

	toHTTPS := func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: "users"}) }
	for want, proxies := range map[int][]http.Handler{
		201: {rotahttp.NewProxy(onlyPlain.Transport, handlerConfig{}), &httputil.ReverseProxy{Transport: onlyPlain, Rewrite: (*httputil.ProxyRequest).SetXForwarded}},
		502: {rotahttp.NewProxy(onlyPlain.Transport, handlerConfig{Rewrite: toHTTPS, Logger: onlyPlain.log.logger()})},
	} {
		for _, proxy := range proxies {
			w := httptest.NewRecorder()
			proxy.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "https://shop.example.com/", nil))
			assert.Equal(t, want, w.Code, "%T", proxy)
		}
	}
}

func TestRedirectToAnotherHostIsNotAnsweredByTheGroup(t *testing.T) {
	t.Parallel()
	redirecting := func(name string) *backend {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			if to := r.URL.Query().Get("to"); to != "" {
				http.Redirect(w, r, to, http.StatusTemporaryRedirect)
			} else {
				fmt.Fprint(w, name)
			}
		})
	}
	service, storage := redirecting("service"), redirecting("storage")
	r, outside := newRig(t, members(service), config{}), storage.Client().Transport
	byHost := rotahttp.ByHost{"users": r, "accounts": r, "": outside}
	for _, c := range []struct {
		through  http.RoundTripper
		to, want string
	}{
		{r, "/", "service"},
		{r, "http://USERS:80/", "service"},
		{r, "http://public.example/", "service"}, // the Host that it was sent
		{r, service.URL, "service"},
		{r, "http://users:8080/", ""},
		{r, storage.URL, ""},
		{r, "/?to=//" + storage.host(), ""},
		{rotahttp.ByHost{"": r}, storage.URL, ""},
		{byHost, "http://users:8080/", ""},
		{byHost, storage.URL, "storage"},
		{byHost, "http://accounts/", "service"},
		{byHost, storage.URL + "?to=http://users/", "service"},
	} {
		request, err := http.NewRequest(http.MethodPost, "http://users/?to="+url.QueryEscape(c.to), strings.NewReader("order"))
		require.NoError(t, err)
		request.Host = "public.example"
		if response, err := (&http.Client{Transport: c.through}).Do(request); c.want == "" {
			assert.ErrorContains(t, err, "redirects to another host", c.to)
		} else if assert.NoError(t, err, c.to) {
			assert.Equal(t, c.want, readAll(t, response).text, c.to)
		}
	}
}
