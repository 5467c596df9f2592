package rotahttp_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

// behind serves the rig's proxy behind middleware: with HTTP/2 for "https", and otherwise HTTP/1.
func (r *rig) behind(scheme string, middleware func(http.Handler) http.Handler) *backend {
	return serveAs(r.t, scheme, middleware(r.proxy.Config.Handler).ServeHTTP)
}

// recovering swallows every panic, and writes its own error.
func recovering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if recover() != nil {
				fmt.Fprint(w, "oops")
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func wrapping(wrap func(http.ResponseWriter) http.ResponseWriter) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrap(w), r) })
	}
}

// A firstStatus keeps only the first status, and has no Unwrap.
type firstStatus struct {
	http.ResponseWriter
	written bool
}

func (w *firstStatus) WriteHeader(status int) {
	if !w.written {
		w.written = true
		w.ResponseWriter.WriteHeader(status)
	}
}

type unwrappable struct{ firstStatus }

func (w *unwrappable) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// hijackable is a wrapper from before there was Unwrap.
type hijackable struct {
	http.ResponseWriter
	http.Flusher
	http.Hijacker
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("a hook's body") }

// halfThenHangUp sends four bytes, of the number that the query gives.
func halfThenHangUp(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery != "" {
		w.Header().Set("Content-Length", r.URL.RawQuery)
	}
	fmt.Fprint(w, "half")
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func assertBreaksOff(t *testing.T, gateway *backend, query string) {
	t.Helper()
	response, err := gateway.Client().Post(gateway.URL+query, "", nil) // which is never retried
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	assert.Error(t, err)
	assert.Equal(t, "half", string(text))
}

func TestBrokenResponseLooksBrokenBehindMiddlewareThatRecovers(t *testing.T) {
	t.Parallel()
	thenRead := func(rest io.Reader) func(*handlerConfig) {
		return func(cfg *handlerConfig) {
			cfg.ModifyResponse = func(r *http.Response) error {
				r.Body, r.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader("half"), rest)), -1
				return nil
			}
		}
	}
	fallsSilent := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	for _, scheme := range []string{"http", "https"} {
		for name, r := range map[string]*rig{
			"hang-up":      newRig(t, members(serve(t, halfThenHangUp)), config{}),
			"silence":      newRig(t, members(serve(t, fallsSilent)), config{BodyTimeout: 50 * time.Millisecond}),
			"hook's error": newRig(t, members(serve(t, answer(200))), config{}, thenRead(iotest.ErrReader(io.ErrUnexpectedEOF))),
			"hook's panic": newRig(t, members(serve(t, answer(200))), config{}, thenRead(panickingReader{})),
		} {
			t.Run(scheme+"/"+name, func(t *testing.T) {
				gateway := r.behind(scheme, recovering)
				assertBreaksOff(t, gateway, "")
				assertBreaksOff(t, gateway, "?8") // the middleware's own text would fill it up
			})
		}
	}
	assertBreaksOff(t, newRig(t, members(serve(t, halfThenHangUp)), config{}).behind("http", func(next http.Handler) http.Handler {
		return recovering(wrapping(func(w http.ResponseWriter) http.ResponseWriter {
			return hijackable{w, w.(http.Flusher), w.(http.Hijacker)}
		})(next))
	}), "")
}

func TestBrokenResponseLooksBrokenToHTTP10OverTLS(t *testing.T) {
	t.Parallel()
	gateway := httptest.NewUnstartedServer(recovering(newRig(t, members(serve(t, halfThenHangUp)), config{}).proxy.Config.Handler))
	gateway.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	gateway.StartTLS()
	defer gateway.Close()
	conn, err := tls.Dial("tcp", gateway.Listener.Addr().String(), gateway.Client().Transport.(*http.Transport).TLSClientConfig)
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	_, err = io.ReadAll(conn)
	assert.Error(t, err)
}

func TestInterimResponsesNeverTakeTheFinalStatusBehindAWrapper(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or the answer could come before the upload is asked for
		w.WriteHeader(http.StatusEarlyHints)
		answer(http.StatusUnprocessableEntity)(w, r)
	})), config{})
	for _, c := range []struct {
		wrap     func(http.ResponseWriter) http.ResponseWriter
		getsHint bool
	}{
		{func(w http.ResponseWriter) http.ResponseWriter { return &unwrappable{firstStatus{ResponseWriter: w}} }, true},
		{func(w http.ResponseWriter) http.ResponseWriter { return &firstStatus{ResponseWriter: w} }, false},
	} {
		for _, scheme := range []string{"http", "https"} {
			gateway, interims := r.behind(scheme, wrapping(c.wrap)), map[int]bool{}
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
				interims[status] = true
				return nil
			}})
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, gateway.URL, strings.NewReader("upload"))
			require.NoError(t, err)
			request.Header.Set("Expect", "100-continue")
			response, err := gateway.Client().Do(request)
			require.NoError(t, err)
			assert.Equal(t, http.StatusUnprocessableEntity, readAll(t, response).StatusCode)
			assert.True(t, interims[http.StatusContinue])
			assert.Equal(t, c.getsHint, interims[http.StatusEarlyHints])
		}
	}
}

func TestBodyThatCannotBeReadBlamesNoBackend(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, answer(200))), config{})
	limited := func(next http.Handler) http.Handler { return http.MaxBytesHandler(next, 10) }
	for _, scheme := range []string{"http", "https"} {
		gateway := r.behind(scheme, limited)
		response, err := gateway.Client().Post(gateway.URL, "", strings.NewReader("more than ten"))
		require.NoError(t, err)
		assert.Equal(t, http.StatusRequestEntityTooLarge, readAll(t, response).StatusCode)
	}
	r.log.await(t, `status=413 error="reading the request's body: http: request body too large"`)

	gateway := r.behind("https", limited)
	response, err := gateway.Client().Post(gateway.URL, "application/grpc", strings.NewReader("more than ten"))
	require.NoError(t, err)
	assert.Equal(t, "8", readAll(t, response).Header.Get("Grpc-Status"))

	const chunked = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"
	assert.Equal(t, http.StatusBadRequest, r.dial(chunked+"no size\r\n").response().StatusCode)

	impatient := r.behind("http", wrapping(func(w http.ResponseWriter) http.ResponseWriter {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(50 * time.Millisecond))
		return w
	}))
	conn, err := net.Dial("tcp", impatient.host())
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, chunked)
	response, err = http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	assert.Equal(t, http.StatusRequestTimeout, readAll(t, response).StatusCode)

	assert.Zero(t, r.failures())
	assert.Empty(t, r.stat(0).LastError)
}

// timingOut ends its request's context before its read fails, as an HTTP/1 server does.
type timingOut struct{ cancel context.CancelFunc }

func (b timingOut) Read([]byte) (int, error) {
	b.cancel()
	time.Sleep(10 * time.Millisecond)
	return 0, os.ErrDeadlineExceeded
}

func TestReadTimeoutIs408EvenIfTheContextEndsFirst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		transport := simulated(t, "a", config{}, func(r *http.Request) (*http.Response, error) {
			go echo(httptest.NewRecorder(), r)
			return answerAfter(r, time.Hour)
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		w := httptest.NewRecorder()
		rotahttp.NewProxy(transport, handlerConfig{Logger: slog.New(slog.DiscardHandler)}).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", timingOut{cancel}))
		assert.Equal(t, http.StatusRequestTimeout, w.Code)
		time.Sleep(time.Second)
	})
}

// The handler may be writing the header at that moment, and two writes to a map end the program.
func TestUploadOverTheLimitLeavesTheResponsesHeaderAlone(t *testing.T) {
	t.Parallel()
	wrapsBody := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r = new(*r)
			r.Body = &struct{ io.ReadCloser }{r.Body}
			next.ServeHTTP(w, r)
		})
	}
	for name, limited := range map[string]func(http.Handler) http.Handler{
		"one limit":     func(next http.Handler) http.Handler { return http.MaxBytesHandler(next, 10) },
		"two limits":    func(next http.Handler) http.Handler { return http.MaxBytesHandler(http.MaxBytesHandler(next, 20), 10) },
		"under another": func(next http.Handler) http.Handler { return http.MaxBytesHandler(wrapsBody(next), 10) },
	} {
		var header http.Header
		r := newRig(t, members(serve(t, answer(200))), config{WrapAttempt: func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(r *http.Request) (*http.Response, error) {
				defer func() { assert.Empty(t, header, name) }()
				return next.RoundTrip(r)
			})
		}})
		gateway := r.behind("http", func(next http.Handler) http.Handler {
			return wrapping(func(w http.ResponseWriter) http.ResponseWriter { header = w.Header(); return w })(limited(next))
		})
		response, err := gateway.Client().Post(gateway.URL, "", strings.NewReader(payload(1000)))
		require.NoError(t, err)
		assert.Equal(t, http.StatusRequestEntityTooLarge, readAll(t, response).StatusCode, name)
		assert.True(t, response.Close, "the rest of the body is not a request")
	}
}

func TestSizeLimitInAHookGives413OnlyForTheRequest(t *testing.T) {
	t.Parallel()
	list := members(serve(t, echo))
	assert.Equal(t, http.StatusRequestEntityTooLarge, newRig(t, list, config{}, func(cfg *handlerConfig) {
		cfg.Rewrite = func(r *httputil.ProxyRequest) { r.Out.Body = http.MaxBytesReader(nil, r.Out.Body, 1) }
	}).do("POST", "long").StatusCode)
	assert.Equal(t, http.StatusBadGateway, newRig(t, list, config{}, func(cfg *handlerConfig) {
		cfg.ModifyResponse = func(r *http.Response) error {
			_, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, 1))
			return err
		}
	}).do("POST", "long").StatusCode)
}

// unhashable is a body that cannot be a map key.
type unhashable struct {
	io.ReadCloser
	_ []byte
}

func TestEveryBodyCanBeAMapKey(t *testing.T) {
	t.Parallel()
	base := new(http.Transport)
	t.Cleanup(base.CloseIdleConnections)
	replacing := func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			r = r.WithContext(r.Context())
			r.Body = unhashable{ReadCloser: r.Body}
			return next.RoundTrip(r)
		})
	}
	for _, cfg := range []config{{}, {Base: base}, {WrapAttempt: replacing}} {
		for _, handler := range []http.HandlerFunc{echo, answer(204), answer(503), switchTo("websocket")} {
			transport, err := rotahttp.NewTransport(members(serve(t, handler)), cfg)
			require.NoError(t, err)
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://a/", strings.NewReader("x"))
			require.NoError(t, err)
			request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
			response, err := transport.RoundTrip(request)
			require.NoError(t, err)
			assert.NotPanics(t, func() { _ = map[io.Closer]bool{response.Body: true, response.Request.Body: true} }, response.Status)
			response.Body.Close()
			assert.NoError(t, transport.Close())
		}
	}
}
