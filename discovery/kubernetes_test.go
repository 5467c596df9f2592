package discovery_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

// A fakeAPI lists what it is given, and passes events to the open watch.
type fakeAPI struct {
	*httptest.Server
	list    atomic.Value // the items, as JSON
	token   atomic.Value // the last that it saw
	away    atomic.Bool
	noWatch atomic.Bool // that verb is forbidden
	events  chan string // "" ends the watch
}

func newFakeAPI(t *testing.T, items ...string) *fakeAPI {
	f := &fakeAPI{events: make(chan string)}
	f.list.Store(strings.Join(items, ","))
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", r.URL.Path)
		assert.Equal(t, "kubernetes.io/service-name=api", r.FormValue("labelSelector"))
		f.token.Store(r.Header.Get("Authorization"))
		switch {
		case f.away.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.FormValue("watch") == "":
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1"},"items":[%s]}`, f.list.Load())
		case f.noWatch.Load():
			w.WriteHeader(http.StatusForbidden)
		default:
			f.stream(r.Context(), w)
		}
	}))
	t.Cleanup(f.Close)
	return f
}

func (f *fakeAPI) stream(ctx context.Context, w http.ResponseWriter) {
	for event := " "; event != ""; {
		fmt.Fprintln(w, event)
		w.(http.Flusher).Flush()
		select {
		case event = <-f.events:
		case <-ctx.Done():
			return
		}
	}
}

func (f *fakeAPI) send(kind, object string) {
	f.events <- fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object)
}

func (f *fakeAPI) config() discovery.KubernetesConfig {
	return discovery.KubernetesConfig{Namespace: "default", Service: "api", Server: f.URL, Client: f.Client()}
}

func slice(name, family, ports string, endpoints ...string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"kubernetes.io/service-name":"api"}},"addressType":%q,"ports":[%s],"endpoints":[%s]}`,
		name, family, ports, strings.Join(endpoints, ","))
}

func pod(ip string, fields ...string) string {
	return fmt.Sprintf(`{"addresses":[%q]%s}`, ip, strings.Join(append([]string{""}, fields...), ","))
}

const (
	web         = `{"name":"web","port":80}`
	terminating = `"conditions":{"ready":false,"serving":true,"terminating":true}`
)

// follow returns a function that describes the group's members.
func follow(t *testing.T, cfg discovery.KubernetesConfig) (func() string, error) {
	group, err := upstream.New(nil, upstream.Config[*url.URL]{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, group.Close()) })
	watcher, err := discovery.Follow(t.Context(), group, discovery.Kubernetes(cfg), discovery.Config{Interval: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, watcher.Close()) })
	}
	return func() string {
		var all []string
		for _, m := range group.Members() {
			all = append(all, m.ID+m.Zone+map[bool]string{true: "!"}[m.Draining])
		}
		return strings.Join(all, " ")
	}, err
}

func TestSlicesBecomeMembers(t *testing.T) {
	t.Parallel()
	const two = web + `,{"name":"rpc","port":90,"appProtocol":"kubernetes.io/h2c"}`
	for _, c := range []struct {
		port   string
		slices []string
		want   string
	}{
		{"", []string{
			slice("a", "IPv4", web, pod("10.0.0.1", `"zone":"-z"`), pod("10.0.0.2", terminating), pod("10.0.0.3", terminating)),
			slice("b", "IPv4", web, pod("10.0.0.2"), pod("10.0.0.4", `"conditions":{"ready":false}`)),
			slice("c", "IPv4", `{"name":"web","port":81}`, pod("10.0.0.5")),
			slice("d", "IPv6", web, pod("fd00::1")), slice("e", "FQDN", web, pod("a.test")),
		}, "http://10.0.0.1:80-z http://10.0.0.2:80 http://10.0.0.3:80! http://10.0.0.5:81"},
		{"", []string{slice("a", "IPv6", web, pod("fd00::1", terminating))}, "http://[fd00::1]:80"},
		{"rpc", []string{slice("a", "IPv4", two, pod("10.0.0.1")), slice("b", "IPv4", web, pod("10.0.0.2"))}, "h2c://10.0.0.1:90"},
		{"", []string{slice("a", "IPv4", `{"port":443,"appProtocol":"HTTPS"}`, pod("10.0.0.1"))}, "https://10.0.0.1:443"},
		{"web", []string{`{"metadata":{"name":"a"},"addressType":"IPv4","ports":null,"endpoints":null}`}, ""},
		{"", []string{slice("a", "IPv4", two)}, `no TCP port named ""; its ports are named ["rpc" "web"]`},
		{"wbe", []string{slice("a", "IPv4", web)}, `no TCP port named "wbe"; its ports are named ["web"]`},
		{"", nil, "default/api: it has no EndpointSlice; check the names"},
	} {
		cfg := newFakeAPI(t, c.slices...).config()
		cfg.Port = c.port
		if members, err := follow(t, cfg); err != nil && c.want != "" {
			assert.ErrorContains(t, err, c.want)
		} else {
			assert.NoError(t, err)
			assert.Equal(t, c.want, members())
		}
	}
}

func TestMissingWatchPermissionFailsAtTheStart(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t, slice("a", "IPv4", web, pod("10.0.0.1")))
	api.noWatch.Store(true)
	_, err := follow(t, api.config())
	assert.ErrorContains(t, err, "needs a Role")
}

func TestPollGivesUpOnAReadingThatHangs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		hangs := func(ctx context.Context) ([]upstream.Member[int], error) { <-ctx.Done(); return nil, ctx.Err() }
		assert.ErrorIs(t, discovery.Poll(hangs, time.Second)(t.Context(), nil), context.DeadlineExceeded)
	})
}

func TestWatchSurvivesExpiryAnOutageAndANewToken(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t, slice("a", "IPv4", web, pod("10.0.0.1")))
	cfg := api.config()
	cfg.TokenFile = filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(cfg.TokenFile, []byte("first\n"), 0o600))
	members, err := follow(t, cfg)
	require.NoError(t, err)
	await := func(want string) { eventually(t, func() bool { return members() == want }) }

	api.send("BOOKMARK", `{"metadata":{"resourceVersion":"7"}}`)
	api.send("ADDED", slice("b", "IPv4", web, pod("10.0.0.2")))
	await("http://10.0.0.1:80 http://10.0.0.2:80")

	require.NoError(t, os.WriteFile(cfg.TokenFile, []byte("second"), 0o600))
	api.list.Store(slice("c", "IPv4", web, pod("10.0.0.3")))
	api.send("ERROR", `{"kind":"Status","code":410}`)
	await("http://10.0.0.3:80")
	assert.Equal(t, "Bearer second", api.token.Load())

	api.events <- " " // returns once the next watch is open
	api.away.Store(true)
	api.list.Store(slice("c", "IPv4", web, pod("10.0.0.4")))
	api.events <- ""
	time.Sleep(500 * time.Millisecond)
	assert.Equal(t, "http://10.0.0.3:80", members())
	api.away.Store(false)
	await("http://10.0.0.4:80")
	api.send("DELETED", slice("c", "IPv4", web))
	await("")
}

func TestRollingUpdateUnderLoadLosesNoRequest(t *testing.T) {
	t.Parallel()
	start := func() (*httptest.Server, func(name string, fields ...string) string) {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Millisecond) }))
		t.Cleanup(server.Close)
		return server, func(name string, fields ...string) string {
			return slice(name, "IPv4", `{"port":`+server.URL[strings.LastIndex(server.URL, ":")+1:]+`}`, pod("127.0.0.1", fields...))
		}
	}
	old, oldSlice := start()
	api := newFakeAPI(t, oldSlice("0"))
	transport, err := rotahttp.NewTransport(nil, rotahttp.Config{})
	require.NoError(t, err)
	defer transport.Close()
	watcher, err := discovery.Follow(t.Context(), transport.Group(), discovery.Kubernetes(api.config()), discovery.Config{})
	require.NoError(t, err)
	defer watcher.Close()

	var stop atomic.Bool
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for !stop.Load() {
				if response, err := (&http.Client{Transport: transport}).Post("http://api/", "", nil); assert.NoError(t, err) {
					response.Body.Close()
				}
			}
		})
	}
	for i := range 10 {
		next, nextSlice := start()
		api.send("ADDED", nextSlice(fmt.Sprint(i+1)))
		api.send("MODIFIED", oldSlice(fmt.Sprint(i), terminating))
		eventually(t, func() bool { return transport.Group().WaitDrained(t.Context(), old.URL) == nil })
		old.Close()
		api.send("DELETED", oldSlice(fmt.Sprint(i)))
		old, oldSlice = next, nextSlice
		time.Sleep(20 * time.Millisecond)
	}
	stop.Store(true)
	clients.Wait()
	assert.Greater(t, transport.Stats().Responses["2xx"], uint64(20))
}

func TestMapKeepsEveryField(t *testing.T) {
	t.Parallel()
	source := func(context.Context) ([]upstream.Member[int], error) {
		return []upstream.Member[int]{{ID: "a", Value: 1, Weight: 2, Priority: 3, Draining: true, Zone: "z"}}, nil
	}
	got, err := discovery.Map(source, strconv.Itoa)(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []upstream.Member[string]{{ID: "a", Value: "1", Weight: 2, Priority: 3, Draining: true, Zone: "z"}}, got)
}
