package rotahttp_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

// A browser keeps its cookies. All browsers have one address, as behind another proxy.
type browser struct{ jar *cookiejar.Jar }

func newBrowser() browser {
	jar, _ := cookiejar.New(nil)
	return browser{jar}
}

// get returns the response's body.
func (b browser) get(site http.Handler) string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://shop/", nil)
	for _, c := range b.jar.Cookies(r.URL) {
		r.AddCookie(c)
	}
	site.ServeHTTP(w, r)
	b.jar.SetCookies(r.URL, w.Result().Cookies())
	return w.Body.String()
}

func stickyProxy(t *rotahttp.Transport) http.Handler {
	return rotahttp.NewProxy(t, handlerConfig{StickyCookie: "s", Logger: slog.New(slog.DiscardHandler)})
}

func TestSessionsOutlastAPauseAndLeaveAHang(t *testing.T) {
	t.Parallel()
	for _, pause := range []time.Duration{time.Second, 1900 * time.Millisecond, time.Hour} {
		for _, draining := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t, 3, config{Group: groupConfig{DrainKeepsSessions: time.Hour}})
				site := stickyProxy(f.Transport)
				users, homes := make([]browser, 60), make([]string, 60)
				for i := range users {
					users[i] = newBrowser()
					homes[i] = users[i].get(site)
				}
				if draining {
					require.NoError(t, f.Group().Drain(f.Group().Members()[0].ID))
				}
				var turn, strayed atomic.Int64
				stop := f.traffic(10*time.Millisecond, func() {
					i, began := turn.Add(1)%60, time.Now()
					if users[i].get(site) != homes[i] {
						strayed.Add(1)
					}
					assert.Less(t, time.Since(began), 3*time.Second)
				})
				time.Sleep(time.Second)
				f.pause(0, pause)
				time.Sleep(4 * time.Second)
				stop()
				assert.Equal(t, pause == time.Hour, strayed.Load() > 0)
				f.pause(0, 0)
				time.Sleep(time.Minute)
				for i, user := range users {
					assert.Equal(t, pause == time.Hour && homes[i] == "0", user.get(site) != homes[i], "after %v", pause)
				}
			})
		}
	}
}

// named returns members that answer with their IDs.
func named(t *testing.T, ids ...string) (list []member) {
	for _, id := range ids {
		list = append(list, members(serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) }))[0])
		list[len(list)-1].ID = id
	}
	return list
}

func TestRoutesWithOneCookieNameKeepTheirSessions(t *testing.T) {
	t.Parallel()
	all := named(t, "a", "b", "c", "d", "e", "f", "g", "h", "i")
	var rigs []*rig
	var routes []http.Handler
	for list := range slices.Chunk(all, 3) {
		rigs = append(rigs, newRig(t, list[:2], config{}))
		routes = append(routes, stickyProxy(rigs[len(rigs)-1].Transport))
	}
	routes = append(routes, stickyProxy(rigs[0].Transport))
	tour := func(b browser) (homes string) {
		for _, route := range routes {
			homes += b.get(route)
		}
		return homes
	}
	for range 20 {
		for i, r := range rigs {
			require.NoError(t, r.Group().Update(all[3*i:3*i+2]))
		}
		user := newBrowser()
		homes := tour(user)
		assert.Equal(t, homes[0], homes[3], "routes to the same backends share the session")
		for i, r := range rigs {
			require.NoError(t, r.Group().Update(all[3*i:3*i+3]))
		}
		assert.Equal(t, homes, tour(user))

		require.NoError(t, rigs[1].Group().Update(all[5:6]))
		moved := homes[:1] + "f" + homes[2:]
		assert.Equal(t, moved, tour(user))
		require.NoError(t, rigs[1].Group().Update(all[3:6]))
		assert.Equal(t, moved, tour(user), "it does not go back to a backend that is listed again")
	}
}

func TestFirstRequestsToTwoRoutesAtOnceKeepBothSessions(t *testing.T) {
	t.Parallel()
	all := named(t, "a", "b", "c", "d", "e", "f")
	one, two := newRig(t, all[:3], config{}, stickily), newRig(t, all[3:], config{}, stickily)
	site := &url.URL{Scheme: "http", Host: "shop"}
	for range 20 {
		user, first, second := newBrowser(), one.get(), two.get()
		user.jar.SetCookies(site, first.Cookies())
		user.jar.SetCookies(site, second.Cookies())
		user.get(stickyProxy(newRig(t, named(t, "third"), config{}).Transport))
		assert.Len(t, user.jar.Cookies(site), 3, "the first cookies are merged")
		assert.Equal(t, first.text+second.text, user.get(one.proxy.Config.Handler)+user.get(two.proxy.Config.Handler))
	}
}

func TestRoutesCookieFormatIsPinned(t *testing.T) {
	t.Parallel()
	const other, another = "v1.000000000000000000000001", "v1.000000000000000000000002"
	r := newRig(t, numberedBackends(t)[:1], config{}, stickily)
	assert.Equal(t, releasedCookie+"; s-seed=v1.7..0; s-routes="+other+"~"+another,
		r.get("Cookie", "s="+another+"; s-seed=v1.7..0; s-routes=junk~"+other).cookies())
	assert.Empty(t, r.get("Cookie", "s="+another+"; s-routes="+other+"~"+releasedCookie[2:]).cookies())

	many := other
	for i := range 100 {
		many += fmt.Sprintf("~v1.1%023d", i)
	}
	kept := r.get("Cookie", "s-routes="+many).Cookies()[2].Value
	assert.Len(t, kept, 32*28-1)
	assert.Contains(t, kept, other)
}

func TestOneRetryDoesNotMoveASession(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if failing.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}), serve(t, answer(201))), config{}, stickily)
	failing.Store(true)
	got := r.get("Cookie", releasedCookie)
	assert.Equal(t, 201, got.StatusCode)
	assert.Empty(t, got.cookies())
	for i := 0; got.cookies() == ""; i++ {
		require.Less(t, i, 20, "one that keeps failing loses the session")
		got = r.get("Cookie", releasedCookie)
	}
}

// withCanary returns a site whose backend 0 is preferred, and is allowed only while *toCanary is true.
func withCanary(t *testing.T, toCanary *bool) (*fleet, http.Handler) {
	f := newFleet(t, 4, config{})
	list := f.Group().Members()
	for i := range list[1:] {
		list[1+i].Priority = 1
	}
	require.NoError(t, f.Group().Update(list))
	return f, stickyProxy(f.With(rotahttp.Rules{Only: func(_ *http.Request, m member) bool { return *toCanary || m.Priority == 1 }}))
}

func TestSessionGoesBackToItsBackendWhenTheCanaryLeaves(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*testing.T, *fleet){
		"drained": func(t *testing.T, f *fleet) { require.NoError(t, f.Group().Drain(f.Group().Members()[0].ID)) },
		"removed": func(t *testing.T, f *fleet) { require.NoError(t, f.Group().Update(f.Group().Members()[1:])) },
		"hung":    func(_ *testing.T, f *fleet) { f.pause(0, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var toCanary bool
				f, site := withCanary(t, &toCanary)
				homes := map[browser]string{}
				for range 30 {
					user := newBrowser()
					toCanary = false
					homes[user] = user.get(site)
					toCanary = true
					require.Equal(t, "0", user.get(site))
				}
				leave(t, f)
				var wg sync.WaitGroup
				for user, home := range homes {
					wg.Go(func() { assert.Equal(t, home, user.get(site)) })
					time.Sleep(100 * time.Millisecond)
				}
				wg.Wait()
				for user, home := range homes {
					for _, toCanary = range []bool{true, false} {
						assert.Equal(t, home, user.get(site))
					}
				}
			})
		})
	}
}

func TestSessionKeepsItsBackendAcrossRequestsToACanary(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var toCanary bool
		_, site := withCanary(t, &toCanary)
		for range 30 {
			user := newBrowser()
			home := user.get(site)
			for range 2 {
				toCanary = true
				assert.Equal(t, "0", user.get(site))
				toCanary = false
				assert.Equal(t, home, user.get(site))
			}
		}
	})
}
