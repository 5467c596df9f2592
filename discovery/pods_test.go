package discovery_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

const notReady = `"conditions":{"ready":false,"serving":false}`

func named(name, uid string) string {
	return fmt.Sprintf(`"targetRef":{"kind":"Pod","name":%q,"uid":%q}`, name, uid)
}

func TestDrainOutlastsAFlapButNotItsPod(t *testing.T) {
	t.Parallel()
	inCluster(t, func(t *testing.T, c *cluster) {
		const id = "http://10.0.0.1:80"
		old, peer := named("a", "1"), pod("10.0.0.2")
		c.set(pod("10.0.0.1", old), peer, pod("10.0.0.3", notReady))
		w := c.mustFollow(upstream.Weighted)
		assert.Equal(t, "10.0.0.1:80 10.0.0.2:80", w.ids(), "a pod that is starting is not listed")
		state := func() upstream.State { return w.group.Stats()[0].State }

		require.NoError(t, w.group.Drain(id))
		c.set(pod("10.0.0.1", old, notReady), peer)
		c.breakWatch()
		c.set(pod("10.0.0.1", old), peer)
		assert.Equal(t, upstream.Draining, state())

		c.set(pod("10.0.0.1", old, terminating), pod("10.0.0.1", named("b", "2")), peer)
		assert.Equal(t, upstream.Healthy, state(), "a new pod at the address")
		assert.Equal(t, "b", w.group.Stats()[0].Name)

		require.NoError(t, w.group.Drain(id))
		c.set(peer)
		c.set(pod("10.0.0.1", named("b", "2")), peer)
		assert.Equal(t, upstream.Healthy, state(), "after a removal")
	})
}

func TestWithNoReadyPodOnlyTerminatingOnesServe(t *testing.T) {
	t.Parallel()
	inCluster(t, func(t *testing.T, c *cluster) {
		c.set(pod("10.0.0.1"), pod("10.0.0.2"))
		w := c.mustFollow(upstream.Weighted)
		c.set(pod("10.0.0.1", notReady), pod("10.0.0.2", terminating))
		stats := w.group.Stats()
		assert.Equal(t, []upstream.State{upstream.Draining, upstream.Healthy}, []upstream.State{stats[0].State, stats[1].State})
		c.set(pod("10.0.0.1", notReady))
		assert.False(t, w.group.Ready())
		assert.NoError(t, w.Refresh())
	})
}

func TestUnusableServiceIsAnError(t *testing.T) {
	t.Parallel()
	const metrics = `{"name":"metrics","port":9090}`
	one := pod("10.0.0.1")
	for _, c := range []struct {
		port, want string
		slices     []string
	}{
		{"", "pods but no port", []string{slice("a", "IPv4", "", one)}},
		{"web", "targetPort", []string{slice("a", "IPv4", web), slice("b", "IPv4", "", one)}},
		{"web", "targetPort", []string{slice("a", "IPv4", metrics, one)}},
		{"", `address type "FQDN"`, []string{slice("a", "FQDN", web, pod("a.test")), slice("b", "IPv4", web)}},
		{"", `["metrics" "web"]`, []string{slice("a", "IPv4", web+","+metrics, one), slice("b", "IPv4", metrics, pod("10.0.0.2"))}},
		{"", `["metrics" "web"]`, []string{slice("a", "IPv4", web, one), slice("b", "IPv4", metrics, pod("10.0.0.2"))}},
		{"", "no TCP port", []string{slice("a", "IPv4", `{"port":53,"protocol":"UDP"}`, one)}},
	} {
		cfg := newFakeAPI(t, c.slices...).config()
		cfg.Port = c.port
		_, err := follow(t, cfg)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestRequestsFollowANamedPodToItsNewAddress(t *testing.T) {
	t.Parallel()
	start := func(uid string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, uid) }))
		t.Cleanup(server.Close)
		return slice("a", "IPv4", `{"port":`+server.URL[strings.LastIndex(server.URL, ":")+1:]+`}`, pod("127.0.0.1", named("db-0", uid)))
	}
	api := newFakeAPI(t, start("first"))
	cfg := api.config()
	cfg.IDByPodName = true
	transport, err := rotahttp.NewTransport(nil, rotahttp.Config{})
	require.NoError(t, err)
	defer transport.Close()
	watcher, err := discovery.Follow(t.Context(), transport.Group(), discovery.Kubernetes(cfg), discovery.Config{})
	require.NoError(t, err)
	defer watcher.Close()
	get := func() string {
		response, err := (&http.Client{Transport: transport}).Get("http://api/")
		require.NoError(t, err)
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return string(text)
	}

	assert.Equal(t, "first", get())
	api.send("MODIFIED", start("second"))
	eventually(t, func() bool { return get() == "second" })
	assert.Equal(t, "default/db-0", transport.Group().Members()[0].ID)
}

func TestOnlyPortMayBeRenamedButNotSwapped(t *testing.T) {
	t.Parallel()
	const renamed, metrics = `{"name":"http","port":81}`, `{"name":"metrics","port":9090}`
	inCluster(t, func(t *testing.T, c *cluster) {
		w := c.mustFollow("")
		for _, ports := range []string{renamed, renamed + "," + metrics, metrics} {
			c.setSlice(slice("a", "IPv4", ports, pod("10.0.0.1")))
			time.Sleep(10 * time.Second)
			assert.Equal(t, "10.0.0.1:81", w.ids(), ports)
		}
		assert.ErrorContains(t, w.Refresh(), `its ports are named ["metrics"]`)
	})
}

func TestEachNameAndEachAddressCountsOnce(t *testing.T) {
	t.Parallel()
	cfg := newFakeAPI(t, slice("a", "IPv4", web,
		pod("10.0.0.1", named("a", "1"), terminating), pod("10.0.0.2", named("a", "2")),
		pod("10.0.0.3", named("b", "3"), terminating), pod("10.0.0.3", named("c", "4")), pod("10.0.0.4"),
	)).config()
	cfg.IDByPodName = true
	members, err := follow(t, cfg)
	require.NoError(t, err)
	assert.Equal(t, "default/a default/c http://10.0.0.4:80", members())
}

func TestTerminatingPodsOfASplitServeOnlyIfNoFeedHasAReadyOne(t *testing.T) {
	t.Parallel()
	inCluster(t, func(t *testing.T, c *cluster) {
		const canary = "http://10.0.0.1:80"
		stable := scripted(podsOf("s", 1))
		split, err := discovery.NewSplit(
			map[string]discovery.Feed[*url.URL]{"stable": stable.feed, "canary": discovery.Subset(c.feed(), 1)},
			map[string]int{"stable": 9, "canary": 1})
		require.NoError(t, err)
		w, err := startFollow(t, split.Feed(), upstream.Weighted)
		require.NoError(t, err)

		c.set(pod("10.0.0.1", terminating))
		assert.Equal(t, map[string]int{"s0": 1}, w.weights())
		stable.send(urls{{ID: "s0", NotReady: true}})
		assert.Equal(t, map[string]int{canary: 1}, w.weights())
		stable.send(podsOf("s", 1))
		c.set(pod("10.0.0.1"))
		assert.Equal(t, map[string]int{"s0": 9, canary: 1}, w.weights())
	})
}
