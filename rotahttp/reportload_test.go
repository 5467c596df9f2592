package rotahttp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

const loadField, binaryLoadField = "Endpoint-Load-Metrics", "Endpoint-Load-Metrics-Bin"

func loadText(count any) string { return fmt.Sprint("TEXT named_metrics.requests_in_flight=", count) }

func reporting(handler http.HandlerFunc) http.HandlerFunc {
	return rotahttp.ReportLoad(handler).ServeHTTP
}

// holding answers at once, but keeps a response to /hold open until its client leaves.
func holding(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/hold" {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
}

// open returns a response that has begun. It is closed when the test ends.
func open(t *testing.T, via http.RoundTripper, url string) *http.Response {
	t.Helper()
	response, err := (&http.Client{Transport: via, Timeout: time.Minute}).Get(url)
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func TestReportLoadCountsTheRequestsInside(t *testing.T) {
	t.Parallel()
	b := serve(t, reporting(func(w http.ResponseWriter, r *http.Request) {
		if holding(w, r); r.URL.Path == "/panic" {
			panic(http.ErrAbortHandler)
		}
	}))
	via := b.Client().Transport
	_, err := b.Client().Get(b.URL + "/panic")
	require.Error(t, err)
	first, second := open(t, via, b.URL+"/hold"), open(t, via, b.URL+"/hold")
	assert.Equal(t, loadText(1), first.Header.Get(loadField))
	assert.Equal(t, loadText(2), second.Header.Get(loadField))
	assert.Equal(t, loadText(3), open(t, via, b.URL).Header.Get(loadField))
	first.Body.Close()
	eventually(t, func() bool { return open(t, via, b.URL).Header.Get(loadField) == loadText(2) })
}

func TestReportLoadCountsAsTheFinalResponseBegins(t *testing.T) {
	t.Parallel()
	var b *backend
	b = serve(t, reporting(func(w http.ResponseWriter, r *http.Request) {
		if holding(w, r); r.URL.Path == "/" {
			w.WriteHeader(http.StatusEarlyHints)
			open(t, b.Client().Transport, b.URL+"/hold")
		}
	}))
	assert.Equal(t, loadText(2), open(t, b.Client().Transport, b.URL).Header.Get(loadField))
}

func TestReportLoadFollowsEveryWayToAnswer(t *testing.T) {
	t.Parallel()
	ours := []string{loadText(1)}
	for name, c := range map[string]struct {
		answer func(http.ResponseWriter)
		want   []string
	}{
		"nothing":    {func(http.ResponseWriter) {}, ours},
		"a status":   {func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) }, ours},
		"Write":      {func(w http.ResponseWriter) { fmt.Fprint(w, "x") }, ours},
		"ReadFrom":   {func(w http.ResponseWriter) { _, _ = io.CopyN(w, strings.NewReader("x"), 1) }, ours},
		"own report": {func(w http.ResponseWriter) { w.Header().Set(loadField, "TEXT eps=1") }, []string{"TEXT eps=1"}},
		"own binary": {func(w http.ResponseWriter) { w.Header().Set(binaryLoadField, "GAE") }, nil},
		"controller": {func(w http.ResponseWriter) {
			control := http.NewResponseController(w)
			assert.NoError(t, control.SetWriteDeadline(time.Now().Add(time.Minute)))
			assert.NoError(t, control.Flush())
		}, ours},
		"Hijack": {func(w http.ResponseWriter) {
			if conn, _, err := w.(http.Hijacker).Hijack(); assert.NoError(t, err) {
				fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\n\r\n")
				conn.Close()
			}
		}, nil},
	} {
		b := serve(t, reporting(func(w http.ResponseWriter, _ *http.Request) { c.answer(w) }))
		assert.Equal(t, c.want, open(t, b.Client().Transport, b.URL).Header[loadField], name)
	}
}

func ExampleReportLoad() {
	backend := httptest.NewServer(rotahttp.ReportLoad(http.NotFoundHandler()))
	defer backend.Close()

	if response, err := backend.Client().Get(backend.URL); err == nil {
		defer response.Body.Close()
		fmt.Println(response.Header.Get("Endpoint-Load-Metrics"))
	}
	// Output: TEXT named_metrics.requests_in_flight=1
}
