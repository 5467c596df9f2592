package rotahttp_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	plainGet  = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"
	upgrading = "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

// trusting returns a Config that accepts a backend's certificate, if it has one.
func trusting(b *backend) config {
	roots := x509.NewCertPool()
	if b.TLS != nil {
		roots.AddCert(b.Certificate())
	}
	return config{TLS: &tls.Config{RootCAs: roots}}
}

// overEach runs a test with a backend of each scheme, reached after a failover.
func overEach(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *rig)) {
	for _, scheme := range []string{"http", "https", "h2c"} {
		t.Run(scheme, func(t *testing.T) {
			b := serveAs(t, scheme, handler)
			cfg := trusting(b)
			cfg.Group.Ejection.Disabled = true
			test(t, newRig(t, inOrder(dead(t), b), cfg))
		})
	}
}

func switchTo(protocol string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: %s\r\nX-Request-Id: echoed\r\n\r\n", protocol)
		_, _ = io.Copy(conn, buffered)
		fmt.Fprint(conn, " bye")
	}
}

func TestTunnelIsInFlightUntilItCloses(t *testing.T) {
	t.Parallel()
	overEach(t, switchTo("websocket"), func(t *testing.T, r *rig) {
		client := r.dial(upgrading)
		response := client.response()
		require.Equal(t, 101, response.StatusCode)
		assert.Regexp(t, `^\[\d+\]$`, fmt.Sprint(response.Header["X-Request-Id"]))
		assert.Equal(t, 1, r.total().InFlight)
		fmt.Fprint(client, "hello")
		require.NoError(t, client.CloseWrite())
		rest, err := io.ReadAll(client.in)
		require.NoError(t, err)
		assert.Equal(t, "hello bye", string(rest))
		r.log.await(t, "status=101")
	})
}

func TestRefusedTunnelIsReleasedUnderAnyReverseProxy(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, switchTo("other"))), config{})
	assert.Equal(t, 502, r.dial(upgrading).response().StatusCode)
	r.proxy.Close()
	r.proxy = httptest.NewServer(&httputil.ReverseProxy{Transport: r, Rewrite: func(*httputil.ProxyRequest) {}})
	assert.Equal(t, 502, r.dial(upgrading).response().StatusCode)
	r.awaitInFlight(0)
}

func TestUpgradeToH2CIsStripped(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Upgrade"]) })), config{})
	assert.Equal(t, "[]", r.get("Connection", "Upgrade", "Upgrade", "websocket, H2C").text)
}

func TestQuietStreamOutlastsTheTimeoutsAndItsBackendsRemoval(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "h2c"} {
		proceed := make(chan struct{})
		b := serveAs(t, scheme, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			<-proceed
			fmt.Fprintln(w, "last")
		})
		r := newRig(t, members(b), config{ResponseTimeout: time.Second})
		events := bufio.NewScanner(r.dial(plainGet).response().Body)
		require.True(t, events.Scan())
		assert.Equal(t, 1, r.total().InFlight)
		require.NoError(t, r.Group().Update(nil))
		time.Sleep(1100 * time.Millisecond)
		close(proceed)
		require.True(t, events.Scan())
		assert.Equal(t, "last", events.Text())
		eventually(t, func() bool { return b.open.Load() == 0 })
	}
}

func TestLongPollHasNoTimeout(t *testing.T) {
	t.Parallel()
	slow := serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) })
	r := newRig(t, members(slow), config{ResponseTimeout: time.Millisecond, LongPoll: func(*http.Request) bool { return true }})
	assert.Equal(t, 200, r.get().StatusCode)
	assert.Zero(t, r.stat(0).Latency)
}

func TestTrailersPassBothWays(t *testing.T) {
	t.Parallel()
	overEach(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Sum")
		echo(w, r)
		w.(http.Flusher).Flush()
		w.Header().Set("Sum", r.Trailer.Get("Check"))
	}, func(t *testing.T, r *rig) {
		got := readAll(t, r.dial("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\nTrailer: Check\r\n\r\n2\r\nhi\r\n0\r\nCheck: 42\r\n\r\n").response())
		assert.Equal(t, "hi", got.text)
		assert.Equal(t, "42", got.Trailer.Get("Sum"))
	})
}

func TestBackendMayAnswerWhileTheClientStillSends(t *testing.T) {
	t.Parallel()
	overEach(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan() && lines.Text() != "stop"; w.(http.Flusher).Flush() {
			fmt.Fprintln(w, strings.ToUpper(lines.Text()))
		}
	}, func(t *testing.T, r *rig) {
		client := r.dial("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n")
		lines := bufio.NewScanner(client.response().Body)
		require.True(t, lines.Scan())
		fmt.Fprint(client, "7\r\nb\nstop\n\r\n")
		require.True(t, lines.Scan())
		assert.Equal(t, "B", lines.Text())
		if !strings.HasSuffix(t.Name(), "/http") { // an HTTP/1 backend waits for the rest
			assert.False(t, lines.Scan())
			assert.NoError(t, lines.Err(), "the response ends, although the upload has not")
		}
	})
}

func TestEarlyHintsPassAndTheIDAppearsOnce(t *testing.T) {
	t.Parallel()
	overEach(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", "</a.css>")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("X-Request-Id", r.Header.Get("X-Request-Id"))
		fmt.Fprint(w, r.Header.Get("X-Request-Id"))
	}, func(t *testing.T, r *rig) {
		client := r.dial(plainGet)
		hints := client.response()
		assert.Equal(t, 103, hints.StatusCode)
		assert.Equal(t, http.Header{"Link": {"</a.css>"}}, hints.Header)
		got := readAll(t, client.response())
		assert.Equal(t, []string{got.text}, got.Header["X-Request-Id"])
	})
}

func TestExpectContinue(t *testing.T) {
	t.Parallel()
	overEach(t, echo, func(t *testing.T, r *rig) {
		client := r.dial("POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
		response := client.response()
		require.Equal(t, 100, response.StatusCode)
		fmt.Fprint(client, "hi")
		for response.StatusCode == http.StatusContinue {
			response = client.response()
		}
		assert.Equal(t, "hi", readAll(t, response).text)
	})
}

func TestHostPathAndQueryArriveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	overEach(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, r.RequestURI) }, func(t *testing.T, r *rig) {
		arrives := func(target string) string {
			return readAll(t, r.dial("GET "+target+" HTTP/1.1\r\nHost: shop\r\n\r\n").response()).text
		}
		for _, target := range []string{"/a%2Fb/%7e", "/?z=1&a=%2f+&&z", "/a?", "//a/../b//"} {
			assert.Equal(t, "shop"+target, arrives(target))
		}
		assert.Equal(t, "other.test/a", arrives("http://other.test/a"), "an absolute URL goes to the backend too")
	})
}

func TestContentTypeIsNotGuessed(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, "<html>")
	})), config{})
	assert.NotContains(t, r.get().Header, "Content-Type")
}

func TestTLSWithOwnCAServerNameAndClientCertificate(t *testing.T) {
	t.Parallel()
	b := unstarted(t, "https", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, " ", r.TLS.ServerName, " ", len(r.TLS.PeerCertificates))
	})
	b.EnableHTTP2, b.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	b.StartTLS()
	cfg := trusting(b)
	cfg.TLS.ServerName, cfg.TLS.Certificates = "example.com", b.TLS.Certificates
	assert.Equal(t, "HTTP/2.0 example.com 1", newRig(t, members(b), cfg).get().text)

	untrusting := newRig(t, inOrder(b, serve(t, echo)), config{})
	assert.Equal(t, "x", untrusting.do("POST", "x").text, "a failed handshake sends nothing")
}
