package wire_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/rotahttp/internal/wire/http1"
	"github.com/rota/rota/rotahttp/internal/wire/negotiate"
	"github.com/rota/rota/rotahttp/internal/wire/nethttp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a client and its real server.
type rig struct {
	wire.Client
	t           *testing.T
	server      *httptest.Server
	dials, open atomic.Int64
	dialErr     error
	dialGate    chan struct{} // if set, each dial waits for a value
	base        bool          // the connections belong to a user's RoundTripper
}

// overEach runs a test on every kind of client.
func overEach(t *testing.T, maxAge time.Duration, handler http.HandlerFunc, test func(*testing.T, *rig)) {
	for _, kind := range []string{"http1", "http1-wrapped", "http1-tls", "http2", "http2-tls", "base-http1", "base-http2"} {
		t.Run(kind, func(t *testing.T) {
			r := &rig{t: t, server: httptest.NewUnstartedServer(handler)}
			r.server.Config.ErrorLog = log.New(io.Discard, "", 0)
			r.server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				r.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
			}
			dialer := wire.Dialer{Network: "tcp", Address: r.server.Listener.Addr().String(), Timeout: time.Minute}
			dialer.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				if r.dials.Add(1); r.dialErr != nil {
					return nil, &net.OpError{Op: "dial", Err: r.dialErr}
				}
				if r.dialGate != nil {
					select {
					case <-r.dialGate:
					case <-ctx.Done():
						return nil, ctx.Err()
					}
				}
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				if err == nil && kind == "http1-wrapped" {
					conn = struct{ net.Conn }{conn}
				}
				return conn, err
			}
			cfg := wire.Config{Dial: dialer.Plain, IdleTimeout: time.Minute, MaxAge: maxAge, DialTimeout: time.Minute, Shared: new(wire.Shared)}
			switch kind {
			case "http1-tls", "http2-tls":
				r.server.EnableHTTP2 = kind == "http2-tls"
				r.server.StartTLS()
				roots := x509.NewCertPool()
				roots.AddCert(r.server.Certificate())
				r.Client = negotiate.TLS(cfg, dialer, &tls.Config{RootCAs: roots}, true)
			case "http2":
				r.server.Config.Protocols = new(http.Protocols)
				r.server.Config.Protocols.SetUnencryptedHTTP2(true)
				r.server.Start()
				r.Client = nethttp.New(cfg)
			case "base-http1", "base-http2":
				protocols := new(http.Protocols)
				protocols.SetHTTP1(kind == "base-http1")
				protocols.SetUnencryptedHTTP2(kind == "base-http2")
				r.server.Config.Protocols = protocols
				r.server.Start()
				base := &http.Transport{Protocols: protocols, DialContext: dialer.Dial, MaxResponseHeaderBytes: wire.MaxHeaderBytes}
				defer base.CloseIdleConnections()
				r.Client, r.base = nethttp.Base{RoundTripper: base}, true
			default:
				r.server.Start()
				r.Client = http1.New(cfg)
			}
			defer r.server.Close()
			defer r.Close()
			test(t, r)
		})
	}
}

func (r *rig) needOwnConnections() {
	if r.base {
		r.t.Skip("a user's RoundTripper has its own rules for connections")
	}
}

// assertOneDial spares net/http's transport, which may dial again before it has pooled its first connection.
func (r *rig) assertOneDial() {
	r.t.Helper()
	if !r.base {
		assert.EqualValues(r.t, 1, r.dials.Load())
	}
}

func (r *rig) exchange(ctx context.Context, method, path string, body io.Reader) *wire.Exchange {
	request, err := http.NewRequestWithContext(ctx, method, r.server.URL+path, body)
	require.NoError(r.t, err)
	return &wire.Exchange{Request: request, UploadTime: time.Minute}
}

func (r *rig) text(x *wire.Exchange) string {
	r.t.Helper()
	result := r.Do(x)
	require.NoError(r.t, result.Err)
	defer result.Response.Body.Close()
	assert.Equal(r.t, r.server.TLS != nil, result.Response.TLS != nil)
	text, err := io.ReadAll(result.Response.Body)
	require.NoError(r.t, err)
	return string(text)
}

func (r *rig) post(text string) string {
	r.t.Helper()
	return r.text(r.exchange(r.t.Context(), "POST", "/", strings.NewReader(text)))
}

func (r *rig) awaitOpen(n int64) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.open.Load() == n }, 20*time.Second, time.Millisecond)
}

func serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch r.URL.Path {
	case "/break":
		panic(http.ErrAbortHandler)
	case "/begin":
		w.(http.Flusher).Flush()
		fallthrough
	case "/stall":
		<-r.Context().Done()
	case "/huge":
		w.Header().Set("Big", strings.Repeat("x", 2*wire.MaxHeaderBytes))
	default:
		_, _ = w.Write(body)
	}
}

func TestOneConnectionServesBodiesOfEverySize(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		for _, size := range []int{0, 1, 32 << 10, 1 << 20} {
			text := strings.Repeat("x", size)
			assert.True(t, r.post(text) == text)
			unsized := io.MultiReader(strings.NewReader(text))
			assert.True(t, r.text(r.exchange(t.Context(), "POST", "/", unsized)) == text)
		}
		r.assertOneDial()
		// An HTTP/2 connection is idle only a moment after its last body has been read.
		require.Eventually(t, func() bool { r.CloseIdle(); return r.open.Load() == 0 }, 20*time.Second, time.Millisecond)
	})
}

func TestResultSaysWhatWasDelivered(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		check := func(x *wire.Exchange, delivery wire.Delivery, fault wire.Fault) {
			t.Helper()
			result := r.Do(x)
			require.Error(t, result.Err)
			assert.Equal(t, delivery, result.Delivery, result.Err)
			assert.Equal(t, fault, result.Fault, result.Err)
		}
		r.dialErr = syscall.ECONNREFUSED
		check(r.exchange(t.Context(), "POST", "/", nil), wire.Nothing, wire.BackendFault)
		r.dialErr = fmt.Errorf("socket: %w", syscall.EMFILE)
		check(r.exchange(t.Context(), "POST", "/", nil), wire.Nothing, wire.LocalFault)
		r.dialErr = nil
		check(r.exchange(t.Context(), "POST", "/break", nil), wire.Perhaps, wire.BackendFault)
		check(r.exchange(t.Context(), "GET", "/huge", nil), wire.Perhaps, wire.BackendFault)

		const second = "\r\n\r\nGET /second HTTP/1.1"
		for _, spoil := range []func(*http.Request){
			func(r *http.Request) { r.Header.Set("A", "a"+second) },
			func(r *http.Request) { r.Header["A"+second] = []string{"a"} },
			func(r *http.Request) { r.Host += second },
			func(r *http.Request) { r.Method += second },
			func(r *http.Request) { r.URL.RawQuery = second },
		} {
			x := r.exchange(t.Context(), "GET", "/", nil)
			spoil(x.Request)
			check(x, wire.Nothing, wire.RequestFault)
		}
	})
}

func TestCancelAndAbortEndEveryWait(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		for _, path := range []string{"/stall", "/begin"} {
			for _, byContext := range []bool{true, false} {
				ctx, cancel := context.WithCancelCause(t.Context())
				x := r.exchange(ctx, "GET", path, nil)
				end := map[bool]func(error){true: cancel, false: x.Abort}[byContext]
				time.AfterFunc(30*time.Millisecond, func() { end(assert.AnError) })
				result := r.Do(x)
				if result.Err == nil {
					_, result.Err = io.ReadAll(result.Response.Body)
				}
				assert.ErrorIs(t, result.Err, assert.AnError)
				cancel(nil)
			}
		}
	})
}

func TestLateAbortDoesNotTouchTheNextRequest(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		x := r.exchange(t.Context(), "GET", "/", nil)
		r.text(x)
		x.Abort(assert.AnError)
		time.Sleep(30 * time.Millisecond) // past the deadline that a quick request leaves behind
		assert.Equal(t, "next", r.post("next"))
		r.assertOneDial()
	})
}

func TestConnectionThatClosedWhileIdleIsNotUsed(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		r.post("first")
		r.server.CloseClientConnections()
		time.Sleep(200 * time.Millisecond)
		assert.Equal(t, "second", r.post("second"))
	})
}

func TestOldConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	overEach(t, 50*time.Millisecond, serve, func(t *testing.T, r *rig) {
		r.needOwnConnections()
		r.post("first")
		time.Sleep(60 * time.Millisecond)
		before := r.dials.Load()
		r.post("second")
		assert.Greater(t, r.dials.Load(), before)
	})
}

func TestClosedClientLetsOpenRequestsFinish(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		r.needOwnConnections()
		result := r.Do(r.exchange(t.Context(), "GET", "/begin", nil))
		require.NoError(t, result.Err)
		r.Close()
		assert.Equal(t, "late", r.post("late"))
		r.awaitOpen(1)
		result.Response.Body.Close()
		r.awaitOpen(0)
	})
}

func TestTraceHooksAreCalled(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		r.needOwnConnections()
		r.post("first")
		calls := make(chan string, 8)
		r.text(r.exchange(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			GetConn:              func(string) { calls <- "get" },
			GotConn:              func(info httptrace.GotConnInfo) { calls <- fmt.Sprint("reused ", info.Reused) },
			WroteRequest:         func(httptrace.WroteRequestInfo) { calls <- "wrote" },
			GotFirstResponseByte: func() { calls <- "answer" },
		}), "GET", "/", nil))
		assert.ElementsMatch(t, []string{"get", "reused true", "wrote", "answer"}, []string{<-calls, <-calls, <-calls, <-calls})
	})
}

func TestBodyThatFailsIsNotSentAsWhole(t *testing.T) {
	t.Parallel()
	received := make(chan error, 1)
	overEach(t, time.Hour, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.ReadAll(r.Body)
		received <- err
	}, func(t *testing.T, r *rig) {
		broken := fmt.Errorf("fetching page 2: %w", io.EOF)
		result := r.Do(r.exchange(t.Context(), "POST", "/", io.MultiReader(strings.NewReader("page 1"), iotest.ErrReader(broken))))
		require.ErrorContains(t, result.Err, "fetching page 2")
		assert.Error(t, <-received)
	})
}

func TestCancelWithEOFDoesNotEndTheBody(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		x := r.exchange(t.Context(), "GET", "/begin", nil)
		result := r.Do(x)
		require.NoError(t, result.Err)
		x.Abort(io.EOF)
		_, err := io.ReadAll(result.Response.Body)
		assert.Error(t, err)
	})
}

func TestDialOutlivesItsRequest(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		r.dialGate = make(chan struct{})
		x := r.exchange(t.Context(), "GET", "/", nil)
		ended := make(chan wire.Result)
		go func() { ended <- r.Do(x) }()
		require.Eventually(t, func() bool { return r.dials.Load() == 1 }, 20*time.Second, time.Millisecond)
		x.Abort(assert.AnError)
		assert.True(t, (<-ended).Connecting)

		r.dialGate <- struct{}{} // no later dial gets through
		r.awaitOpen(1)
		assert.Equal(t, "warm", r.post("warm"))
		r.CloseIdle() // which makes net/http end its other dials
	})
}

func TestCallerMayChangeItsHeaderAfterAnAbort(t *testing.T) {
	t.Parallel()
	overEach(t, time.Hour, serve, func(t *testing.T, r *rig) {
		r.post("first")
		for range 20 {
			x := r.exchange(t.Context(), "GET", "/", nil)
			for i := range 20 {
				x.Request.Header.Set(fmt.Sprint("X-", i), "value")
			}
			var once sync.Once
			x.Request = x.Request.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				WroteHeaderField: func(string, []string) {
					once.Do(func() { x.Abort(assert.AnError); time.Sleep(time.Millisecond) })
				},
			}))
			if result := r.Do(x); result.Err == nil {
				result.Response.Body.Close()
			}
			clear(x.Request.Header) // the race detector is the judge
		}
		assert.Equal(t, "last", r.post("last"))
	})
}
