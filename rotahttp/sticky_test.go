package rotahttp_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

type handlerConfig = rotahttp.HandlerConfig

// The second release set this for the member "0".
const releasedCookie = "s=v1.23dda44ebf752a10914b8330"

// cookies returns what a browser would send after a reply.
func (r reply) cookies() string {
	var pairs []string
	for _, c := range r.Cookies() {
		if c.MaxAge >= 0 {
			pairs = append(pairs, c.Name+"="+c.Value)
		}
	}
	return strings.Join(pairs, "; ")
}

// numberedBackends answer with 200, 201 and so on.
func numberedBackends(t *testing.T) []member {
	return members(serve(t, answer(200)), serve(t, answer(201)), serve(t, answer(202)), serve(t, answer(203)))
}

// visit sends a request for any URL through the proxy.
func (r *rig) visit(method, target string, headers ...string) reply {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, target, http.NoBody)
	require.NoError(r.t, err)
	request.URL.Host = r.proxy.Listener.Addr().String()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := r.proxy.Client().Do(request)
	require.NoError(r.t, err)
	return readAll(r.t, response)
}

func TestCookiesOfTheLastReleaseWorkBothWays(t *testing.T) {
	t.Parallel()
	list := numberedBackends(t)
	r := newRig(t, list, config{}, stickily)
	for _, cookie := range []string{releasedCookie, `s="v1.23dda44ebf752a10914b8330"`, releasedCookie + "; s-seed=v2.later", releasedCookie + "; s-seed=v1.1.<b>.0"} {
		got := r.get("Cookie", cookie)
		assert.Equal(t, 200, got.StatusCode)
		assert.Empty(t, got.Header["Set-Cookie"])
	}
	// An old gateway compares the whole value.
	list[0].Zone = "eu-1a"
	assert.Regexp(t, `^`+releasedCookie+`; s-seed=v1\.[0-9a-f]{1,4}\.226e1134\.0; s-first-`+releasedCookie[2:]+`=1$`,
		newRig(t, list[:1], config{Group: groupConfig{Zone: "eu-1a"}}, stickily).get().cookies())
}

func TestWhereASeedMovesIsPinned(t *testing.T) {
	t.Parallel()
	r, went := newRig(t, numberedBackends(t)[1:], config{}, stickily), ""
	for seed := range 16 {
		went += fmt.Sprint(r.get("Cookie", fmt.Sprintf("%s; s-seed=v1.%x..0", releasedCookie, seed)).StatusCode - 200)
	}
	assert.Equal(t, "3332313122313123", went)
}

func TestParallelRequestsOfASessionMoveTogether(t *testing.T) {
	t.Parallel()
	list := numberedBackends(t)
	for i := range list {
		list[i].Zone = []string{"x", "y"}[i/2]
	}
	list = append(list, member{ID: "4", Value: list[1].Value, Zone: "x"}, member{ID: "5", Value: list[1].Value, Zone: "x"})
	origin := newRig(t, list[:1], config{Group: groupConfig{Zone: "x"}}, stickily)
	stillListed := append([]member{{ID: "0", Value: &url.URL{Scheme: "http", Host: dead(t).host()}, Zone: "x"}}, list[1:]...)
	gateways := []*rig{
		newRig(t, list[1:], config{Key: rotahttp.PathKey, Group: groupConfig{Zone: "x"}}, stickily),
		newRig(t, list[1:], config{Group: groupConfig{Zone: "y", MaxInFlight: 1, Shed: true}}, stickily),
		newRig(t, stillListed, config{}, stickily),
	}
	require.NoError(t, gateways[2].Group().Drain("0"))
	move := func(cookie string, address func(int) string) reply {
		replies := make([]reply, 6)
		var all sync.WaitGroup
		for i := range replies {
			all.Go(func() {
				replies[i] = gateways[i%3].visit("GET", fmt.Sprint("http://site/", i), "Cookie", cookie, "X-Forwarded-For", address(i))
			})
		}
		all.Wait()
		for _, got := range replies {
			require.GreaterOrEqual(t, len(got.Cookies()), 2)
			assert.Equal(t, replies[0].Header["Set-Cookie"][:2], got.Header["Set-Cookie"][:2])
		}
		return replies[0]
	}
	homes := map[string]bool{}
	for session := range 50 {
		got := move(origin.get().cookies(), func(i int) string { return fmt.Sprint("192.0.2.", i) })
		assert.Equal(t, 201, got.StatusCode, "it stays in its zone")
		homes[got.Cookies()[0].Value] = true
		move(releasedCookie, func(int) string { return fmt.Sprint("192.0.2.", session) })
	}
	assert.Len(t, homes, 3, "the sessions of one address spread")
}

func TestSessionReturnsFromTheBackup(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Fail") != "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}), serve(t, answer(201))), config{}, stickily)
	onPrimary := r.get().cookies()
	require.NoError(t, r.Group().Drain("0"))
	away := r.get("Cookie", onPrimary)
	assert.Equal(t, 201, away.StatusCode)
	require.NoError(t, r.Group().Resume("0"))
	assert.Empty(t, r.do("POST", "", "Cookie", away.cookies(), "Fail", "yes").cookies(), "a failure moves no session")
	back := r.get("Cookie", away.cookies())
	assert.Equal(t, 200, back.StatusCode)
	assert.Contains(t, onPrimary, back.cookies())
}

func TestSessionOnAJustAddedBackendStays(t *testing.T) {
	t.Parallel()
	list := numberedBackends(t)
	many := list[1:2:2]
	for i := range 3000 { // reading them takes a while
		many = append(many, member{ID: fmt.Sprint("other ", i), Value: list[1].Value})
	}
	r := newRig(t, many, config{}, stickily)
	assert.Equal(t, 201, r.get("Cookie", releasedCookie).StatusCode)
	require.NoError(t, r.Group().Update(append(many, list[0])))
	assert.Equal(t, 200, r.get("Cookie", releasedCookie).StatusCode)
}

func TestDrainingBackendKeepsOnlyItsSessions(t *testing.T) {
	t.Parallel()
	first := serve(t, answer(200))
	r := newRig(t, members(first, serve(t, answer(201))), config{Group: groupConfig{DrainKeepsSessions: time.Hour}}, stickily)
	require.NoError(t, r.Group().Drain("0"))
	for range 5 {
		assert.Equal(t, 200, r.get("Cookie", releasedCookie).StatusCode)
		assert.Equal(t, 201, r.get().StatusCode)
	}
	first.Close()
	for range 6 {
		assert.Equal(t, 201, r.get("Cookie", releasedCookie).StatusCode)
	}
	assert.NotEmpty(t, r.get("Cookie", releasedCookie).cookies())
}

func TestCookieThatTheBrowserWithheldIsNotReplaced(t *testing.T) {
	t.Parallel()
	const lax, strict, none = http.SameSiteLaxMode, http.SameSiteStrictMode, http.SameSiteNoneMode
	list, cross := members(serve(t, echo)), []string{"Sec-Fetch-Site", "cross-site"}
	for _, c := range []struct {
		mode         http.SameSite
		method, path string
		headers      []string
		set          bool
	}{
		{lax, "POST", "/shop", cross, false},
		{lax, "GET", "/shop", cross, true},
		{lax, "GET", "/shop", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"}, false},
		{lax, "POST", "/shop", []string{"Sec-Fetch-Site", "same-site", "Origin", "null"}, true},
		{lax, "POST", "/shop", []string{"Origin", "https://login.example.org"}, false},
		{lax, "POST", "/shop", []string{"Origin", "null"}, false},
		{lax, "POST", "/shop", []string{"Origin", "http://app.example.com:3000"}, true},
		{lax, "POST", "/shop", nil, true},
		{strict, "GET", "/shop", cross, false},
		{strict, "GET", "/shop", []string{"Referer", "https://example.org/"}, false},
		{strict, "GET", "/shop", []string{"Sec-Fetch-Site", "none"}, true},
		{none, "POST", "/shop", cross, true},
		{lax, "GET", "/shop/cart", nil, true},
		{lax, "GET", "/shopping", nil, false},
		{none, "GET", "/", nil, false},
	} {
		r := newRig(t, list, config{}, stickily, func(cfg *handlerConfig) { cfg.StickySameSite, cfg.StickyPath = c.mode, "/shop" })
		assert.Equal(t, c.set, r.visit(c.method, "http://www.example.com:8080"+c.path, c.headers...).cookies() != "", "%+v", c)
	}
}

func TestSharedCachesGetNoCookie(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, r *http.Request) {
		for _, field := range r.Header["Reply-With"] {
			name, value, _ := strings.Cut(field, ": ")
			w.Header().Add(name, value)
		}
	})), config{}, stickily)
	const shared = "no cookie"
	for fields, want := range map[string]string{
		"Cache-Control: public, max-age=3600":                                 shared,
		"Cache-Control: max-age=0|Cache-Control: S-Maxage=60":                 shared,
		"Cache-Control: no-store|CDN-Cache-Control: max-age=60":               shared,
		"Expires: Fri, 01 Jan 2100 00:00:00 GMT":                              shared,
		"Last-Modified: Sat, 01 Jan 2000 00:00:00 GMT":                        "private",
		"Expires: 0|X-Accel-Expires: 60":                                      shared,
		"X-Accel-Expires: @4102444800":                                        shared,
		"X-Accel-Expires: @946684800":                                         "private",
		"X-Accel-Expires: off":                                                "private",
		"Surrogate-Control: max-age=30+60":                                    shared,
		"Surrogate-Control: max-age=0+60;edge":                                shared,
		"Surrogate-Control: max-age=0+0":                                      "private",
		"Cache-Control: s-maxage=0, stale-while-revalidate=60":                shared,
		"Cache-Control: max-age=0, stale-while-revalidate=9, must-revalidate": "max-age=0, stale-while-revalidate=9, must-revalidate, private",
		"Cache-Control: public, max-age=0":                                    "max-age=0, private",
		"Cache-Control: private, max-age=60":                                  "max-age=60, private",
		"Cache-Control: no-store":                                             "no-store",
		`Cache-Control: private="a, public", no-cache="b, s-maxage"`:          `no-cache="b, s-maxage", private`,
		`Cache-Control: no-cache, x="open`:                                    "no-cache, private",

		"Set-Cookie: login=1|Cache-Control: public, s-maxage=9, max-age=5|Surrogate-Control: max-age=9": "max-age=5, private",
	} {
		var headers []string
		for field := range strings.SplitSeq(fields, "|") {
			headers = append(headers, "Reply-With", field)
		}
		got, inSession := r.get(headers...), r.get(append(headers, "Cookie", releasedCookie)...)
		if want == shared {
			assert.Empty(t, got.cookies(), fields)
			assert.Equal(t, inSession.Header["Cache-Control"], got.Header["Cache-Control"], fields)
			continue
		}
		assert.Contains(t, got.cookies(), releasedCookie, fields)
		assert.Equal(t, []string{want}, got.Header["Cache-Control"], fields)
		assert.Empty(t, got.Header.Get("Surrogate-Control")+got.Header.Get("X-Accel-Expires"), fields)
	}
	assert.Empty(t, r.get("Cookie", releasedCookie).Header["Cache-Control"])
	assert.Empty(t, r.do("POST", "").Header["Cache-Control"])
	assert.Equal(t, "max-age=5, private", r.do("POST", "", "Reply-With", "Cache-Control: max-age=5").Header.Get("Cache-Control"))
}

func TestPrivateResponseKeepsWhatACacheMustStillDo(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "login=1")
		w.Header().Set("Surrogate-Control", `max-age=60, Content="ESI/1.0 ESI-Inline/1.0";edge`)
		w.Header().Set("X-Accel-Expires", "0")
	})), config{}, stickily)
	got := r.get()
	assert.Equal(t, []string{`Content="ESI/1.0 ESI-Inline/1.0";edge, no-store`}, got.Header["Surrogate-Control"])
	assert.Equal(t, "0", got.Header.Get("X-Accel-Expires"))
}

func TestCookieAttributesAndRenewal(t *testing.T) {
	t.Parallel()
	list := members(serve(t, echo))
	r := newRig(t, list, config{}, stickily, func(cfg *handlerConfig) {
		cfg.StickyDomain, cfg.StickySameSite, cfg.StickyMaxAge = ".example.com", http.SameSiteNoneMode, 10*time.Hour
	})
	got := r.get()
	require.Len(t, got.Header["Set-Cookie"], 3)
	for _, line := range got.Header["Set-Cookie"] {
		assert.Contains(t, line, "; Path=/; Domain=example.com; Max-Age=36000; HttpOnly; Secure; SameSite=None")
	}
	assert.Empty(t, r.get("Cookie", got.cookies()).cookies())
	aged := func(age time.Duration) string {
		return r.get("Cookie", fmt.Sprintf("%s; s-seed=v1.7..%x", releasedCookie, time.Now().Add(-age).Unix())).cookies()
	}
	assert.Empty(t, aged(55*time.Minute))
	assert.Contains(t, aged(65*time.Minute), releasedCookie+"; s-seed=v1.7..")
	assert.Contains(t, r.get("Cookie", releasedCookie).cookies(), releasedCookie)

	assert.True(t, newRig(t, list, config{}, func(cfg *handlerConfig) { cfg.StickyCookie = "__Host-s" }).get().Cookies()[0].Secure)
}

func TestBadCookieSettingsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil, config{})
	for want, cfg := range map[string]handlerConfig{
		"StickyCookie is empty":           {StickyPath: "/a"},
		`StickyCookie is "a b"`:           {StickyCookie: "a b"},
		`StickyPath is "shop"`:            {StickyCookie: "s", StickyPath: "shop"},
		`StickyPath is "/;Secure"`:        {StickyCookie: "s", StickyPath: "/;Secure"},
		`StickyPath is "/\r\nX:y"`:        {StickyCookie: "s", StickyPath: "/\r\nX:y"},
		`StickyDomain is "example.com:1"`: {StickyCookie: "s", StickyDomain: "example.com:1"},
		"refuse a __Host- cookie":         {StickyCookie: "__Host-s", StickyDomain: "example.com"},
		"StickySameSite is 1":             {StickyCookie: "s", StickySameSite: http.SameSiteDefaultMode},
		"StickyMaxAge is 3.6µs":           {StickyCookie: "s", StickyMaxAge: 3600},
		"StickyMaxAge is -1h":             {StickyCookie: "s", StickyMaxAge: -time.Hour},
	} {
		require.ErrorContains(t, cfg.Validate(), want)
		assert.Panics(t, func() { rotahttp.NewProxy(r.Transport, cfg) })
	}
}
