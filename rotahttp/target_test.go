package rotahttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/rotahttp"
)

func TestBackendGetsTheTargetThatGoHasRead(t *testing.T) {
	t.Parallel()
	list := members(serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }))
	usual, raw := newRig(t, list, config{}), newRig(t, list, config{}, func(cfg *handlerConfig) { cfg.RawTarget = true })
	tooMany := "/?" + strings.Repeat("a&", 10_000) + "debug"
	for _, c := range []struct{ sent, usual, raw string }{
		{"/metrics#", "/metrics%23", "/metrics%23"},
		{`/a\..\metrics`, "/a%5C..%5Cmetrics", "/a%5C..%5Cmetrics"},
		{"/caf\xc3\xa9|%2F", "/caf%C3%A9%7C/", "/caf\xc3\xa9|%2F"},
		{"//a|%2F", "//a%7C/", "//a%7C%2F"},
		{"/?role=admin#", "/?role=admin%23", "/?role=admin%23"},
		{"/?z=1&page=1;debug&c=%zz&a=%2f", "/?z=1&a=%2f", "/?z=1&page=1;debug&c=%zz&a=%2f"},
		{tooMany, "/", tooMany},
	} {
		request := "GET " + c.sent + " HTTP/1.1\r\nHost: shop\r\n\r\n"
		assert.Equal(t, c.usual, readAll(t, usual.dial(request).response()).text)
		assert.Equal(t, c.raw, readAll(t, raw.dial(request).response()).text)
	}
}

func TestNoFieldStandsInForAnother(t *testing.T) {
	t.Parallel()
	names := []string{"X_forwarded_for", "X.real.ip", "X_request_id", "X_user", "Api_key", "X-Forwarded-For"}
	proxy := rotahttp.NewProxy(newRig(t, members(serve(t, showing(names...))), config{}).Transport,
		handlerConfig{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}})
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	for _, name := range names[:5] {
		r.Header.Set(name, "x")
	}
	r.Header.Set("X-User", "set by middleware")
	r.Header.Set("Connection", "X-User")
	r.RemoteAddr = "192.0.2.7" // so was this
	proxy.ServeHTTP(w, r)
	assert.Equal(t, "[][][][][x][192.0.2.7]", w.Body.String())
}
