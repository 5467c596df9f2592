package rotahttp_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rota/rota/rotahttp"
)

// raw returns a backend that calls talk for each connection, and then closes it.
func raw(t *testing.T, talk func(net.Conn, *bufio.Reader)) *backend {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				talk(conn, bufio.NewReader(conn))
			}()
		}
	}()
	return &backend{Server: &httptest.Server{URL: "http://" + listener.Addr().String()}, scheme: "http"}
}

// saying returns a backend that gives one request the given bytes.
func saying(t *testing.T, text string) *backend {
	return raw(t, func(conn net.Conn, in *bufio.Reader) {
		if _, err := http.ReadRequest(in); err == nil {
			fmt.Fprint(conn, text)
		}
	})
}

func showing(names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, name := range names {
			fmt.Fprint(w, r.Header[name])
		}
	}
}

func TestHopByHopFieldsLeaveEveryResponse(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(saying(t, "HTTP/1.1 103 Hints\r\nConnection: Hop\r\nHop: 1\r\nKeep-Alive: 1\r\nLink: a\r\n\r\n"+
		"HTTP/1.1 200 OK\r\nConnection: close, Hop\r\nHop: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nHop: 1\r\nSum: 2\r\n\r\n")), config{})
	client := r.dial(plainGet)
	assert.Equal(t, http.Header{"Link": {"a"}}, client.response().Header)
	got := readAll(t, client.response())
	assert.NotContains(t, got.Header, "Hop")
	assert.Equal(t, http.Header{"Sum": {"2"}}, got.Trailer)

	assert.Equal(t, 200, r.dial("GET / HTTP/1.0\r\n\r\n").response().StatusCode, "an HTTP/1.0 client gets no 1xx")
}

func TestWhatTheProxyAddsCountsAndRefuses(t *testing.T) {
	t.Parallel()
	b := serve(t, showing("Via", "Cdn-Loop", "Max-Forwards", "Upgrade"))
	r := newRig(t, members(b), config{})
	for request, want := range map[string]string{
		"GET / HTTP/1.1\r\nVia: 1.0 a\r\nCDN-Loop: b\r\nMax-Forwards: 0": `^200 \[1.0 a\]\[b, rota-\w{8}\]\[0\]\[\]$`,
		"GET / HTTP/1.0\r\nConnection: upgrade\r\nUpgrade: websocket":    `^200 \[\]\[rota-\w{8}\]\[\]\[\]$`,
		"GET / HTTP/1.1\r\nConnection: CDN-Loop\r\nUpgrade: websocket":   `^200 \[\]\[rota-\w{8}\]\[\]\[\]$`,
		"TRACE / HTTP/1.1\r\nMax-Forwards: 3":                            `^200 .*\[2\]\[\]$`,
		"OPTIONS / HTTP/1.1\r\nMax-Forwards: 0":                          `^200 $`,
		"TRACE / HTTP/1.1\r\nMax-Forwards: 0":                            `^405 `,
		"GET x:REFUSED_STREAM HTTP/1.1":                                  `^400 `,
		"CONNECT x:443 HTTP/1.1":                                         `^405 `,
	} {
		got := readAll(t, r.dial(request+"\r\nHost: x\r\n\r\n").response())
		assert.Regexp(t, want, fmt.Sprint(got.StatusCode, " ", got.text), request)
	}
	assert.EqualValues(t, 4, b.hits.Load())
}

func TestLoopEndsWith508(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil, config{})
	require.NoError(t, r.Group().Update(members(&backend{Server: r.proxy, scheme: "http"})))
	assert.Equal(t, 508, r.get().StatusCode)
	assert.EqualValues(t, 8, r.total().Picks)
}

func TestBytesSentWithTheHandshakeEnterTheTunnel(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, switchTo("websocket"))), config{})
	client := r.dial(strings.Replace(upgrading, "websocket", "other, WebSocket", 1) + "early\n")
	require.Equal(t, 101, client.response().StatusCode)
	line, _ := client.in.ReadString('\n')
	assert.Equal(t, "early\n", line)
	client.hangUp()
}

// The oracle is httputil.ReverseProxy, with Rewrite and SetXForwarded.
func TestRandomExchangesMatchReverseProxy(t *testing.T) {
	t.Parallel()
	b := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var status, parts int
		_, _ = fmt.Sscan(r.Header.Get("Plan"), &status, &parts)
		r.Header.Del("Cdn-Loop")
		r.Header.Del("X-Request-Id")
		query, err := url.ParseQuery(r.URL.RawQuery)
		assert.NoError(t, err)
		w.Header().Set("Seen", fmt.Sprintf("%q", []any{r.Method, r.URL.EscapedPath(), query, r.Host, r.Header, r.Trailer, r.TransferEncoding}))
		w.Header().Set("Content-Type", "a/b")
		w.WriteHeader(status)
		for range parts {
			_, _ = w.Write(body)
			w.(http.Flusher).Flush()
		}
	})
	ours := newRig(t, members(b), config{})
	oracle := rotahttp.WithRequestID(&httputil.ReverseProxy{
		Transport: &http.Transport{DisableCompression: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Trailer = "http", b.host(), r.In.Trailer
			r.SetXForwarded()
		},
	}, rotahttp.HandlerConfig{})
	theirs := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server closes the body when the response starts. If http.Transport has not
		// seen the body's end by then, it cuts the response off. So it gets a copy.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		oracle.ServeHTTP(w, r)
	}))
	defer theirs.Close()

	request := rapid.Custom(func(t *rapid.T) string {
		head := rapid.StringMatching(`(GET|HEAD|POST|PUT|DELETE|REPORT) /([a-c./;#|\\]|%2F){0,6}(\?[a-c=&;%#]{0,6})? HTTP/1\.1\r\nHost: [a-c]{1,3}\r\n`+
			`Plan: (200|201|204|304|404|500) [0-3]\r\n((A|B|Cookie|Te|Keep-Alive|Connection|User-Agent|X-Forwarded-For): (A|b|trailers|x, B)\r\n){0,4}`).Draw(t, "head")
		body := payload(rapid.SampledFrom([]int{1, 5000, 70_000}).Draw(t, "size"))
		return head + rapid.SampledFrom([]string{
			"\r\n",
			fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body),
			fmt.Sprintf("Transfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n%x\r\n%s\r\n0\r\nSum: 1\r\n\r\n", len(body), body),
		}).Draw(t, "framing")
	})
	clients := []rawClient{ours.dial(""), (&rig{t: t, proxy: theirs}).dial("")}
	for seed := range 300 {
		text := request.Example(seed)
		method, _, _ := strings.Cut(text, " ")
		var results [2]string
		for i, client := range clients {
			require.NoError(t, client.SetDeadline(time.Now().Add(20*time.Second)))
			fmt.Fprint(client, text)
			response, err := http.ReadResponse(client.in, &http.Request{Method: method})
			require.NoError(t, err, "seed %d, proxy %d: %.300q", seed, i, text)
			got := readAll(t, response)
			results[i] = fmt.Sprint(got.StatusCode, got.Header["Seen"], got.Header["Content-Type"], got.text)
			if got.Close {
				clients[i] = []*rig{ours, {t: t, proxy: theirs}}[i].dial("")
			}
		}
		require.True(t, results[0] == results[1], "seed %d: %.300q\nours:   %.400s\ntheirs: %.400s", seed, text, results[0], results[1])
	}
}
