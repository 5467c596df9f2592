package rotahttp_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	config      = rotahttp.Config
	groupConfig = upstream.Config[*url.URL]
	member      = upstream.Member[*url.URL]
)

// A backend is a real server that counts its requests and open connections.
type backend struct {
	*httptest.Server
	scheme     string
	hits, open atomic.Int64
}

func unstarted(t *testing.T, scheme string, handler http.HandlerFunc) *backend {
	b := &backend{scheme: scheme}
	b.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.hits.Add(1)
		handler(w, r)
	}))
	b.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	b.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		b.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1, http.StateHijacked: -1}[state])
	}
	t.Cleanup(func() { b.CloseClientConnections(); b.Close() })
	return b
}

func serve(t *testing.T, handler http.HandlerFunc) *backend { return serveAs(t, "http", handler) }

func serveAs(t *testing.T, scheme string, handler http.HandlerFunc) *backend {
	b := unstarted(t, scheme, handler)
	if b.EnableHTTP2 = scheme == "https"; b.EnableHTTP2 {
		b.StartTLS()
		return b
	}
	b.Config.Protocols = new(http.Protocols)
	b.Config.Protocols.SetHTTP1(true)
	b.Config.Protocols.SetUnencryptedHTTP2(true)
	b.Start()
	return b
}

// dead returns a backend that refuses connections. A connection from its port
// keeps any other test from listening there.
func dead(t *testing.T) *backend {
	holder, err := net.Dial("tcp", serve(t, echo).Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { holder.Close() })
	return &backend{Server: &httptest.Server{URL: "http://" + holder.LocalAddr().String()}, scheme: "http"}
}

func (b *backend) host() string { return b.URL[strings.Index(b.URL, "//")+2:] }

func members(backends ...*backend) (list []member) {
	for i, b := range backends {
		list = append(list, member{ID: fmt.Sprint(i), Value: &url.URL{Scheme: b.scheme, Host: b.host()}})
	}
	return list
}

// inOrder makes each backend the backup of the one before.
func inOrder(backends ...*backend) []member {
	list := members(backends...)
	for i := range list {
		list[i].Priority = i
	}
	return list
}

// putsRepeat is a Config.Repeatable, for tests that need a repeatable request with a body.
func putsRepeat(r *http.Request) bool {
	return r.Method == http.MethodPut || r.Method == http.MethodDelete
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = w.Write(body)
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprint(w, "backend says ", status)
	}
}

func readThenHangUp(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

func stall(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// A rig is a transport, and a proxy in front of it. When the test ends, nothing
// may be in flight.
type rig struct {
	*rotahttp.Transport
	t     *testing.T
	proxy *httptest.Server
	log   syncBuffer
}

func newRig(t *testing.T, list []member, cfg config, edits ...func(*rotahttp.HandlerConfig)) *rig {
	transport, err := rotahttp.NewTransport(list, cfg)
	require.NoError(t, err)
	r := &rig{Transport: transport, t: t}
	handler := rotahttp.HandlerConfig{Logger: r.log.logger(), AccessLog: r.log.logger()}
	for _, edit := range edits {
		edit(&handler)
	}
	r.proxy = httptest.NewServer(rotahttp.NewProxy(transport, handler))
	t.Cleanup(func() {
		r.awaitInFlight(0)
		r.proxy.Close()
		assert.NoError(t, transport.Close())
	})
	return r
}

type reply struct {
	*http.Response
	text string
}

// do sends a request through the proxy. Headers come as name, value.
func (r *rig) do(method, body string, headers ...string) reply {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.proxy.URL, strings.NewReader(body))
	require.NoError(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := r.proxy.Client().Do(request)
	require.NoError(r.t, err)
	return readAll(r.t, response)
}

func (r *rig) get(headers ...string) reply { return r.do(http.MethodGet, "", headers...) }

func readAll(t *testing.T, response *http.Response) reply {
	t.Helper()
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response, string(text)}
}

// A rawClient is a client that writes its own bytes.
type rawClient struct {
	*net.TCPConn
	in *bufio.Reader
	t  *testing.T
}

func (r *rig) dial(text string) rawClient {
	conn, err := net.Dial("tcp", r.proxy.Listener.Addr().String())
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	fmt.Fprint(conn, text)
	return rawClient{conn.(*net.TCPConn), bufio.NewReader(conn), r.t}
}

func (w rawClient) response() *http.Response {
	w.t.Helper()
	response, err := http.ReadResponse(w.in, nil)
	require.NoError(w.t, err)
	return response
}

func (w rawClient) hangUp() { require.NoError(w.t, w.Close()) }

func (r *rig) stat(i int) upstream.Stats { return r.Group().Stats()[i] }

func (r *rig) total() (sum upstream.Stats) {
	for _, s := range r.Group().Stats() {
		sum.InFlight, sum.Picks = sum.InFlight+s.InFlight, sum.Picks+s.Picks
		sum.Failures, sum.Ejections = sum.Failures+s.Failures, sum.Ejections+s.Ejections
	}
	return sum
}

func (r *rig) awaitInFlight(n int) {
	r.t.Helper()
	eventually(r.t, func() bool { return r.total().InFlight == n })
}

// failures counts once everything has finished.
func (r *rig) failures() int {
	r.t.Helper()
	r.awaitInFlight(0)
	return int(r.total().Failures)
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 20*time.Second, time.Millisecond)
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *syncBuffer) await(t *testing.T, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		b.mu.Lock()
		defer b.mu.Unlock()
		assert.Contains(c, b.text.String(), want)
	}, 20*time.Second, time.Millisecond)
}
