package discovery_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

// A cluster is an API server with one slice and no socket, for simulated time.
type cluster struct {
	t *testing.T

	mu             sync.Mutex
	slice          string
	stream         *io.PipeWriter // of the latest watch
	lists, watches int
	neverEnds      bool            // it ignores timeoutSeconds
	refusals       []http.Response // the next answers to a watch
}

func inCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) { test(t, &cluster{t: t, slice: slice("a", "IPv4", web, pod("10.0.0.1"))}) })
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.FormValue("watch") == "" {
		c.lists++
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"metadata":{"resourceVersion":"1"},"items":[` + c.slice + `]}`))}, nil
	}
	if c.watches++; len(c.refusals) > 0 {
		refusal := c.refusals[0]
		c.refusals = c.refusals[1:]
		return &refusal, nil
	}
	body, stream := io.Pipe()
	c.stream = stream
	context.AfterFunc(r.Context(), func() { stream.CloseWithError(r.Context().Err()) })
	if seconds, _ := strconv.Atoi(r.FormValue("timeoutSeconds")); !c.neverEnds {
		time.AfterFunc(time.Duration(seconds)*time.Second, func() { _ = stream.Close() })
	}
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func (c *cluster) send(event string) {
	c.mu.Lock()
	stream := c.stream
	c.mu.Unlock()
	if stream != nil {
		fmt.Fprintln(stream, event)
	}
}

// set changes the pods, and returns when the feed has nothing more to do.
func (c *cluster) set(pods ...string) { c.setSlice(slice("a", "IPv4", web, pods...)) }

func (c *cluster) setSlice(object string) {
	object = strings.Replace(object, `"name"`, `"resourceVersion":"2","name"`, 1)
	c.mu.Lock()
	c.slice = object
	c.mu.Unlock()
	c.send(`{"type":"MODIFIED","object":` + object + `}`)
	synctest.Wait()
}

// breakWatch makes the feed fail and start again.
func (c *cluster) breakWatch() {
	c.send(`{"type":"ERROR","object":{"code":500}}`)
	time.Sleep(time.Second)
}

func (c *cluster) requests() [2]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return [2]int{c.lists, c.watches}
}

func (c *cluster) feed() discovery.Feed[*url.URL] {
	return discovery.Kubernetes(discovery.KubernetesConfig{Namespace: "default", Service: "api", Server: "http://127.0.0.1", Client: &http.Client{Transport: c}})
}

func (c *cluster) mustFollow(policy upstream.Policy) *watch {
	w, err := startFollow(c.t, c.feed(), policy)
	require.NoError(c.t, err)
	return w
}

func startFollow(t *testing.T, feed discovery.Feed[*url.URL], policy upstream.Policy) (*watch, error) {
	group, err := upstream.New(nil, upstream.Config[*url.URL]{Policy: policy})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, group.Close()) })
	w := &watch{group: group}
	if w.Watcher, err = discovery.Follow(t.Context(), group, feed, discovery.Config{Logger: slog.New(slog.NewTextHandler(w, nil))}); err == nil {
		t.Cleanup(func() { require.NoError(t, w.Close()) })
	}
	return w, err
}

func refusal(code int, retryAfter string) http.Response {
	return http.Response{StatusCode: code, Header: http.Header{"Retry-After": {retryAfter}}, Body: http.NoBody}
}

func TestQuietWatchIsRenewedWithNoListAndNoLog(t *testing.T) {
	t.Parallel()
	inCluster(t, func(t *testing.T, c *cluster) {
		w := c.mustFollow("")
		time.Sleep(time.Hour)
		assert.Equal(t, 1, c.requests()[0])
		assert.InDelta(t, 60, c.requests()[1], 10)
		assert.Zero(t, w.logged("level="))
	})
}

func TestDeadWatchIsGivenUpAndLogged(t *testing.T) {
	t.Parallel()
	inCluster(t, func(t *testing.T, c *cluster) {
		c.neverEnds = true
		w := c.mustFollow("")
		time.Sleep(91 * time.Second)
		assert.Equal(t, 1, w.logged("taken to be dead"))
		assert.Equal(t, [2]int{2, 2}, c.requests())
		assert.Equal(t, "10.0.0.1:80", w.ids())
	})
}

// A pipeListener accepts the connections that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

func TestDeadWatchOverHTTP2GetsANewConnection(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var h2c http.Protocols
		h2c.SetUnencryptedHTTP2(true)
		// Dials are not counted, since net/http may dial a spare connection.
		type connKey struct{}
		watches := make(chan net.Conn, 10)
		server := &http.Server{Protocols: &h2c, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("watch") == "" {
				fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1"},"items":[%s]}`, slice("a", "IPv4", web))
				return
			}
			watches <- r.Context().Value(connKey{}).(net.Conn)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})}
		server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		}
		listener := make(pipeListener)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { assert.NoError(t, server.Close()) })
		client := &http.Client{Transport: &http.Transport{Protocols: &h2c, DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			listener <- far
			return near, nil
		}}}
		_, err := startFollow(t, discovery.Kubernetes(discovery.KubernetesConfig{Namespace: "default", Service: "api", Server: "http://127.0.0.1", Client: client}), "")
		require.NoError(t, err)
		time.Sleep(91 * time.Second)
		require.Len(t, watches, 2)
		assert.NotSame(t, <-watches, <-watches)
	})
}

func TestBusyServerIsWaitedOutWithNoNewList(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		code       int
		retryAfter string
		wait       time.Duration
	}{
		{429, "4", 4 * time.Second},
		{429, "", time.Second},
		{429, "soon", time.Second},
		{429, "Sat, 01 Jan 2000 00:00:06 GMT", 6 * time.Second},
		{503, "2", 2 * time.Second},
	} {
		inCluster(t, func(t *testing.T, c *cluster) {
			c.refusals = []http.Response{refusal(row.code, row.retryAfter)}
			began := time.Now()
			w := c.mustFollow("")
			assert.WithinRange(t, time.Now(), began.Add(row.wait), began.Add(row.wait*5/4))
			assert.Equal(t, [2]int{1, 2}, c.requests())
			assert.Equal(t, 1, w.logged("the API server said"))
			assert.NoError(t, w.Refresh())
		})
	}
}

func TestServerThatStaysBusyIsNamed(t *testing.T) {
	t.Parallel()
	inCluster(t, func(t *testing.T, c *cluster) {
		c.refusals = []http.Response{refusal(429, "4000000000")}
		_, err := startFollow(t, c.feed(), "")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "429")

		w := c.mustFollow("")
		c.send(`{"type":"ERROR","object":{"code":429,"details":{"retryAfterSeconds":9999}}}`)
		time.Sleep(4 * time.Minute)
		assert.ErrorContains(t, w.Refresh(), "429")
		assert.Equal(t, 4*time.Minute, time.Since(w.group.ListStats().StaleSince).Round(time.Minute))
		time.Sleep(3 * time.Minute)
		assert.Zero(t, w.group.ListStats().StaleSince)
		assert.NoError(t, w.Refresh())
		assert.Equal(t, 2, c.requests()[0])
	})
}

func TestChangesThatWaitAreMerged(t *testing.T) {
	t.Parallel()
	inCluster(t, func(t *testing.T, c *cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		go func() {
			time.Sleep(time.Millisecond)
			for i := range 200 {
				c.set(pod(fmt.Sprint("10.0.1.", i)))
			}
		}()
		var published []string
		err := c.feed()(ctx, func(members []upstream.Member[*url.URL]) error {
			published = append(published, members[0].Value.Hostname())
			time.Sleep(20 * time.Millisecond)
			return nil
		})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []string{"10.0.0.1", "10.0.1.199"}, published)
	})
}

func TestAListStaysStaleWhileItsServerIsBusyAndBrokenInTurn(t *testing.T) {
	t.Parallel()
	for _, inSplit := range []bool{false, true} {
		inCluster(t, func(t *testing.T, c *cluster) {
			feed := c.feed()
			if inSplit {
				split, err := discovery.NewSplit(map[string]discovery.Feed[*url.URL]{"api": feed}, map[string]int{"api": 1})
				require.NoError(t, err)
				feed = split.Feed()
			}
			w, err := startFollow(t, feed, "")
			require.NoError(t, err)
			c.mu.Lock()
			c.refusals = slices.Repeat([]http.Response{refusal(429, "10"), refusal(500, "")}, 10)
			c.mu.Unlock()
			began := time.Now()
			c.breakWatch()
			time.Sleep(time.Minute)
			assert.Equal(t, began, w.group.ListStats().StaleSince, "in a split: %v", inSplit)
			time.Sleep(5 * time.Minute)
			assert.Zero(t, w.group.ListStats().StaleSince)
		})
	}
}
