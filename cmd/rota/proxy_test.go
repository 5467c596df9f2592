//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/dnstest"
	"github.com/rota/rota/snowflake"
)

// TestMain lets the test binary stand in for the command.
func TestMain(m *testing.M) {
	if os.Getenv("ROTA_TEST_MAIN") != "" {
		if os.Getenv("ROTA_TEST_FEW_FILES") != "" {
			_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 100, Max: 100})
		}
		main()
		return
	}
	m.Run()
}

// A process is a running "rota proxy".
type process struct {
	*exec.Cmd
	t       *testing.T
	output  string // the file
	address string
}

func startProxy(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	p := &process{t: t, output: filepath.Join(t.TempDir(), "output")}
	output, err := os.Create(p.output)
	require.NoError(t, err)
	defer output.Close()
	p.Cmd = exec.CommandContext(ctx, os.Args[0], append([]string{"proxy", "--listen", "0"}, args...)...)
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), "ROTA_TEST_MAIN=1"), output, output
	require.NoError(t, p.Start())
	t.Cleanup(func() { cancel(); _ = p.Wait() })
	p.address = p.await(`listening address=(127\.0\.0\.1:\d+)`)
	return p
}

// await returns the last group of a pattern, once the output matches it.
func (p *process) await(pattern string) (found string) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		output, _ := os.ReadFile(p.output)
		match := regexp.MustCompile(pattern).FindStringSubmatch(string(output))
		require.NotNil(c, match, "%s", output)
		found = match[len(match)-1]
	}, 20*time.Second, 5*time.Millisecond)
	return found
}

func (p *process) get(path string) string { return get(p.t, "http://"+p.address+path) }

func (p *process) dial(text string) net.Conn {
	conn, err := net.Dial("tcp", p.address)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	require.NoError(p.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	fmt.Fprint(conn, text)
	return conn
}

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func backend(t *testing.T, name string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) }))
	t.Cleanup(server.Close)
	return server.URL
}

func TestProxyFollowsItsFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "backends.txt")
	write := func(text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0o600)) }
	write(backend(t, "a"))
	p := startProxy(t, "--backends", file)
	assert.Equal(t, "a", p.get("/"))

	write(backend(t, "b"))
	require.NoError(t, p.Process.Signal(syscall.SIGHUP))
	p.await("msg=reloaded")
	assert.Equal(t, "b", p.get("/"))

	write("\nnonsense")
	p.await("line 2: .* needs a port")
	assert.Equal(t, "b", p.get("/"))

	write(backend(t, "c"))
	p.await("good again")
	assert.Equal(t, "c", p.get("/"))
}

func TestRetryForHoldsAWriteUntilItsBackendIsUp(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "rota") // t.TempDir can be too long for a socket's path
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "s")
	const post = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r\nhello"
	p := startProxy(t, "unix:"+socket, "--retry-for", "15s", "--status", "0")
	client := p.dial(post)
	status := p.await(`status page" url=(\S+)`) + "/status.json"
	require.Eventually(t, func() bool { return strings.Contains(get(t, status), "no such file") }, 20*time.Second, 5*time.Millisecond)

	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(w, r.Body)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	require.NoError(t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(body))
}

func TestProxyFindsBackendsInDNS(t *testing.T) {
	t.Parallel()
	var port uint16
	_, err := fmt.Sscanf(backend(t, "a"), "http://127.0.0.1:%d", &port)
	require.NoError(t, err)
	dns := dnstest.Start(t)
	dns.Set("a.test.", dnstest.IP("127.0.0.1"))
	dns.Set("_a._tcp.test.", dnstest.SRV(0, 0, port, "a.test."))
	assert.Equal(t, "a", startProxy(t, "--dns-server", dns.Address, "--dns", fmt.Sprint("a.test.:", port)).get("/"))
	assert.Equal(t, "a", startProxy(t, "--dns-server", dns.Address, "--srv", "_a._tcp.test.").get("/"))
}

func TestProxyKeyWorkerLogAndStatus(t *testing.T) {
	t.Parallel()
	p := startProxy(t, backend(t, "a"), backend(t, "b"), "--key", "query:user", "--worker", "7", "--access-log", "--status", "0")
	first := p.get("/status.json?user=ann")
	assert.Contains(t, "ab", first, "the status is not on the proxy's port")
	for range 10 {
		assert.Equal(t, first, p.get("/?user=ann"))
	}
	id, err := snowflake.ParseID(p.await(`msg=request id=(\d+)`))
	require.NoError(t, err)
	assert.Equal(t, 7, snowflake.Default().Decode(id).Worker)
	assert.Contains(t, get(t, p.await(`status page" url=(\S+)`)+"/status.json"), `"picks":11`)
}

func TestSIGTERMFinishesRequestsWithinTheDeadline(t *testing.T) {
	t.Parallel()
	arrived, proceed := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		if r.URL.Path == "/endless" {
			<-r.Context().Done()
		} else {
			<-proceed
		}
	}))
	t.Cleanup(server.Close)
	p := startProxy(t, server.URL, "--shutdown-timeout", "2s")
	finite := p.dial("GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	p.dial("GET /endless HTTP/1.1\r\nHost: x\r\n\r\n")
	<-arrived
	<-arrived
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	p.await("finishing the requests")
	close(proceed)
	response, err := http.ReadResponse(bufio.NewReader(finite), nil)
	require.NoError(t, err)
	assert.Equal(t, 200, response.StatusCode)
	require.NoError(t, p.Wait())
	p.await("cutting off .* requests=1")
}

func TestSlowAndOversizedHeadersAreCutOff(t *testing.T) {
	t.Parallel()
	p := startProxy(t, backend(t, "a"), "--header-timeout", "300ms")
	for _, start := range []string{"", "G", "GET / HTTP/1.1\r\nHost: x\r\n", "PRI * HTTP/2.0\r\n"} {
		_, err := io.ReadAll(p.dial(start))
		assert.NoError(t, err, "the proxy hangs up after %q", start)
	}
	response, err := http.ReadResponse(bufio.NewReader(p.dial("GET / HTTP/1.1\r\nHost: x\r\nA: "+strings.Repeat("a", 80<<10)+"\r\n\r\n")), nil)
	require.NoError(t, err)
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, response.StatusCode)
}

func TestProxyRefusesItselfAsABackend(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listener.Close()
	_, err = rota(t, fmt.Sprintf("proxy --listen %d localhost:%[1]d", listener.Addr().(*net.TCPAddr).Port))
	assert.ErrorContains(t, err, "own address")
}

func TestConnectionsOverTheLimitGetA503(t *testing.T) {
	t.Parallel()
	backend := httptest.NewServer(http.NotFoundHandler())
	defer backend.Close()
	p := startProxy(t, "--max-connections", "1", backend.URL)
	status := func(conn net.Conn) string {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		return line
	}
	const request = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"
	first := p.dial(request)
	assert.Contains(t, status(first), "404")
	assert.Contains(t, status(p.dial(request)), "503")
	first.Close()
	require.Eventually(t, func() bool { return strings.Contains(status(p.dial(request)), "404") }, 20*time.Second, 10*time.Millisecond)
}

func TestHangUpReachesTheBackend(t *testing.T) {
	t.Parallel()
	arrived, gone := make(chan struct{}), make(chan struct{})
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
		close(gone)
	}))
	defer backend.Close()
	p := startProxy(t, "--access-log", backend.URL)
	client := p.dial("GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	<-arrived
	client.Close()
	p.await("status=499")
	<-gone
}

func TestHeaderTimeoutAppliesToH2C(t *testing.T) {
	t.Parallel()
	backend := httptest.NewServer(http.NotFoundHandler())
	defer backend.Close()
	p := startProxy(t, "--header-timeout", "1s", backend.URL)
	const (
		opening    = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		request    = "\x00\x00\x03\x01\x05\x00\x00\x00\x01" + "\x82\x86\x84" // GET http /
		unfinished = "\x00\x00\x01\x01\x00\x00\x00\x00\x03" + "\x82"
	)
	for text, cutOff := range map[string]bool{opening: true, opening + request: false, opening + request + unfinished: true} {
		conn := p.dial(text)
		require.NoError(t, conn.SetDeadline(time.Now().Add(map[bool]time.Duration{true: 20 * time.Second, false: 2 * time.Second}[cutOff])))
		_, err := io.ReadAll(conn)
		assert.Equal(t, cutOff, !os.IsTimeout(err), "%q", text)
	}
}

func TestOwnAddressIsRefusedOnReload(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "backends")
	require.NoError(t, os.WriteFile(file, []byte("127.0.0.1:1"), 0o600))
	p := startProxy(t, "--backends", file)
	require.NoError(t, os.WriteFile(file, []byte(p.address), 0o600))
	p.await("keeping the last good list.*the proxy's own address")
}

func TestClientThatNeverReadsLosesItsConnection(t *testing.T) {
	t.Parallel()
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1500)) }))
	defer backend.Close()
	conn := startProxy(t, "--client-timeout", "100ms", backend.URL).dial("")
	require.NoError(t, conn.SetDeadline(time.Now().Add(40*time.Second)))
	var err error
	for err == nil {
		_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	}
	assert.False(t, os.IsTimeout(err))
}

func TestReadyFollowsChecksAndShutdown(t *testing.T) {
	t.Parallel()
	var well atomic.Bool
	arrived := make(chan struct{})
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-r.Context().Done()
		} else if !well.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer backend.Close()
	p := startProxy(t, "--status", "0", "--health-path", "/", "--health-interval", "20ms", "--health-timeout", "10s", "--health-fall", "1000000", backend.URL)
	status := p.await(`status page" url=(\S+)`)
	awaitReady := func(want string) {
		require.Eventually(t, func() bool { return get(t, status+"/ready") == want }, 20*time.Second, 5*time.Millisecond, want)
	}
	assert.Equal(t, "no backend can serve\n", get(t, status+"/ready"))
	well.Store(true)
	awaitReady("ready\n")
	assert.Contains(t, get(t, status+"/metrics"), "rota_member_healthy{")

	defer p.dial("GET /slow HTTP/1.1\r\nHost: x\r\n\r\n").Close()
	<-arrived
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	awaitReady("shutting down\n")
}

func TestUnixSocketAndHost(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "rota") // a test's own directory can be too long for a socket
	require.NoError(t, err)
	defer func() { assert.NoError(t, os.RemoveAll(dir)) }()
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }))
	backend.Listener.Close()
	backend.Listener, err = net.Listen("unix", dir+"/App.sock")
	require.NoError(t, err)
	backend.Start()
	defer backend.Close()
	assert.Equal(t, "api.test", startProxy(t, "--host", "api.test", "unix:"+dir+"/App.sock").get("/"))
}

func TestStickyFlags(t *testing.T) {
	t.Parallel()
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer backend.Close()
	flags := strings.Fields("--sticky-cookie s --sticky-path /shop --sticky-domain example.com --sticky-same-site Strict --sticky-max-age 1h")
	send := func(p *process, cookie string) *http.Response {
		response, err := http.ReadResponse(bufio.NewReader(p.dial("GET /shop HTTP/1.0\r\nCookie: "+cookie+"\r\n\r\n")), nil)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response
	}
	cookie, attributes, _ := strings.Cut(send(startProxy(t, append(flags, backend.URL)...), "").Header.Get("Set-Cookie"), "; ")
	assert.Equal(t, "Path=/shop; Domain=example.com; Max-Age=3600; HttpOnly; SameSite=Strict", attributes)

	file := filepath.Join(t.TempDir(), "backends")
	require.NoError(t, os.WriteFile(file, []byte(backend.URL+" drain\n"), 0o600))
	draining := startProxy(t, append(flags, "--drain-keeps-sessions", "1h", "--backends", file)...)
	assert.Equal(t, http.StatusOK, send(draining, cookie).StatusCode)
	assert.Equal(t, http.StatusServiceUnavailable, send(draining, "").StatusCode)
}

func TestTLSNameAndCA(t *testing.T) {
	t.Parallel()
	backend := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.ServerName) }))
	defer backend.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: backend.Certificate().Raw}), 0o600))
	assert.Equal(t, "example.com", startProxy(t, "--tls-ca", ca, "--tls-name", "example.com", backend.URL).get("/"))
}

func TestCheckSaysWhatIsWrongAndExits(t *testing.T) {
	t.Parallel()
	nginx := filepath.Join(t.TempDir(), "backends")
	require.NoError(t, os.WriteFile(nginx, []byte("upstream api {\n  server 10.0.0.1:80;\n}\n"), 0o600))
	for args, want := range map[string]string{
		"--hedge 5% --retry-on 429,503 --sticky-cookie s --long-poll /events a:1 b:1": "is good. Backends: 2",
		"--policy shortest-queue --load-metric num_requests_waiting a:1":              "is good. Backends: 1",
		"--backends " + nginx:            `line 1: this looks like an nginx upstream block`,
		"--load-metric waiting a:1":      `needs the policy "shortest-queue"`,
		"--retry-on 5xx a:1":             `"5xx" must be a status`,
		"--hedge 200 a:1":                "from 0 to 100",
		"--sticky-cookie a;b a:1":        "must be a cookie name",
		"--drain-keeps-sessions 1h a:1":  "needs --sticky-cookie",
		"--max-queue 5 a:1":              "needs --max-in-flight",
		"--tls-ca " + nginx + " a:1":     "no certificate in PEM form",
		"--listen :9 127.0.0.1:9":        "the proxy's own address",
		"--worker 99 a:1":                "99",
		"unix:app.sock":                  "needs its full path",
		"--key path --policy atomic a:1": "ignores affinity keys",

		"--sticky-cookie s --sticky-path shop a:1":      `--sticky-path is "shop", must be`,
		"--sticky-cookie s --sticky-domain *.a.com a:1": `--sticky-domain is "*.a.com", must be`,
		"--sticky-cookie s --sticky-same-site off a:1":  "must be lax, strict or none",
		"--sticky-cookie s --sticky-max-age 5ms a:1":    "--sticky-max-age is 5ms",
		"--sticky-cookie __Host-s --sticky-path /a a:1": "with --sticky-domain or --sticky-path",
	} {
		var out strings.Builder
		err := run(t.Context(), append([]string{"proxy", "--check"}, strings.Fields(args)...), &out, io.Discard)
		assert.Contains(t, fmt.Sprint(out.String(), err), want, args)
	}
}
