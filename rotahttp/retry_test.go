package rotahttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
)

func payload(size int) string { return strings.Repeat("0123456789abcde", size/15+1)[:size] }

func TestPostFailsOverWhenNothingWasSent(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 10, 1 << 20} {
		good := serve(t, echo)
		r := newRig(t, inOrder(dead(t), dead(t), dead(t), dead(t), good), config{})
		got := r.do("POST", payload(size))
		assert.Equal(t, 200, got.StatusCode)
		assert.True(t, got.text == payload(size), "the exact bytes")
		assert.EqualValues(t, 1, good.hits.Load())
	}
}

func TestWhatIsRetried(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		method string
		size   int
		first  http.HandlerFunc
		want   int
	}{
		{"GET", 0, readThenHangUp, 200},
		{"GET", 0, answer(502), 200},
		{"GET", 0, answer(503), 200},
		{"GET", 0, answer(504), 200},
		{"DELETE", 0, answer(503), 200},
		{"DELETE", 0, answer(504), 504},
		{"DELETE", 0, readThenHangUp, 502},
		{"PUT", 10, answer(502), 502},
		{"GET", 0, answer(500), 500},
		{"PUT", 64 << 10, readThenHangUp, 502},
		{"PUT", 64 << 10, answer(503), 200},
		{"PUT", 200 << 10, answer(503), 503},
		{"PUT", 200 << 10, readThenHangUp, 502},
		{"POST", 0, readThenHangUp, 502},
		{"POST", 10, readThenHangUp, 502},
		{"PATCH", 10, answer(503), 503},
	} {
		for _, scheme := range []string{"http", "h2c"} {
			t.Run(fmt.Sprint(scheme, c.method, c.size), func(t *testing.T) {
				second := serveAs(t, scheme, echo)
				r := newRig(t, inOrder(serveAs(t, scheme, c.first), second), config{})
				got := r.do(c.method, payload(c.size))
				assert.Equal(t, c.want, got.StatusCode)
				assert.Equal(t, c.want == 200, second.hits.Load() == 1)
				assert.True(t, c.want != 200 || got.text == payload(c.size), "the exact bytes")
				assert.Equal(t, 1, r.failures())
			})
		}
	}
}

func TestPostWithAnIdempotencyKeyIsRepeatedOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	for _, allowed := range []bool{false, true} {
		var posts atomic.Int64
		first := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Idempotency-Key") == "k" {
				posts.Add(1)
				readThenHangUp(w, r)
			}
		})
		r := newRig(t, inOrder(first, serve(t, echo)), config{Repeatable: func(*http.Request) bool { return allowed }})
		r.get() // net/http repeats requests only on a connection that has been used
		assert.Equal(t, allowed, r.do("POST", "x", "Idempotency-Key", "k").StatusCode == http.StatusOK)
		assert.EqualValues(t, 1, posts.Load())
	}
}

func TestWriteThatMayBeRunningIsNotReportedAsDeclined(t *testing.T) {
	t.Parallel()
	lost := newRig(t, inOrder(serve(t, answer(503)), serve(t, readThenHangUp)), config{})
	assert.Equal(t, 502, lost.do("PUT", "x").StatusCode)
	assert.Equal(t, 503, lost.get().StatusCode)
	assert.Equal(t, 503, newRig(t, inOrder(serve(t, answer(503)), dead(t)), config{}).do("PUT", "x").StatusCode)
}

func TestClientGetsTheLastRealResponse(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(serve(t, answer(502)), serve(t, answer(503)), dead(t), serve(t, readThenHangUp), serve(t, echo)), config{})
	got := r.get()
	assert.Equal(t, "backend says 503", got.text)
	assert.Equal(t, 4, r.failures())
}

func TestRetryOnAStatusKeepsTheConnection(t *testing.T) {
	t.Parallel()
	peers := make(chan string, 2)
	busy := serve(t, func(w http.ResponseWriter, r *http.Request) { peers <- r.RemoteAddr; answer(503)(w, r) })
	r := newRig(t, inOrder(busy, serve(t, echo)), config{})
	r.get()
	r.get()
	assert.Equal(t, <-peers, <-peers)
}

func TestRetryDoesNotWaitForAnEndlessErrorBody(t *testing.T) {
	t.Parallel()
	endless := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	assert.Equal(t, 200, newRig(t, inOrder(endless, serve(t, echo)), config{}).get().StatusCode)
}

func TestFailedClassifiesResponses(t *testing.T) {
	t.Parallel()
	cfg := config{Failed: func(r *http.Response) bool { return r.StatusCode == http.StatusTooManyRequests }}
	for status, failures := range map[int]int{503: 0, 429: 1} {
		r := newRig(t, inOrder(serve(t, answer(status)), serve(t, echo)), cfg)
		assert.Equal(t, status, r.get().StatusCode)
		assert.Equal(t, failures, r.failures())
	}
}

func TestResponseTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(serve(t, stall), serve(t, stall)), config{ResponseTimeout: time.Second}) // time to dial, even on a busy machine
	assert.Equal(t, 504, r.do("POST", "x").StatusCode)
	assert.Equal(t, 1, r.failures())
	_, err := (&http.Client{Transport: r}).Get("http://service/")
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.Equal(t, 3, r.failures())
}

func TestBackendThatStopsReadingAnUploadTimesOut(t *testing.T) {
	t.Parallel()
	deaf := serve(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	r := newRig(t, members(deaf), config{ResponseTimeout: 100 * time.Millisecond})
	_, err := (&http.Client{Transport: r}).Post("http://service/", "", strings.NewReader(payload(32<<20)))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.Equal(t, 1, r.failures())
}

func TestLargeBodyIsRetriedThroughGetBody(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(serve(t, answer(503)), serve(t, echo)), config{})
	request, err := http.NewRequest(http.MethodPut, "http://service/", strings.NewReader(payload(1<<20)))
	require.NoError(t, err)
	response, err := r.RoundTrip(request)
	require.NoError(t, err)
	assert.True(t, readAll(t, response).text == payload(1<<20))
	assert.Equal(t, "http://service/", request.URL.String(), "the request is left unchanged")
}

type countedBody struct {
	io.Reader
	closes atomic.Int64
}

func (b *countedBody) Close() error { b.closes.Add(1); return nil }

func TestBodyIsClosedOnceOnEveryPath(t *testing.T) {
	t.Parallel()
	for _, list := range [][]member{nil, members(dead(t)), inOrder(dead(t), serve(t, answer(503)), serve(t, echo))} {
		body := &countedBody{Reader: strings.NewReader("x")}
		request, err := http.NewRequest(http.MethodPut, "http://service/", body)
		require.NoError(t, err)
		response, err := newRig(t, list, config{}).RoundTrip(request)
		if err == nil {
			assert.Equal(t, "x", readAll(t, response).text)
		}
		assert.Equal(t, list == nil, err == rota.ErrNoNodes) //nolint:errorlint // It is not wrapped.
		eventually(t, func() bool { return body.closes.Load() > 0 })
		assert.EqualValues(t, 1, body.closes.Load())
	}
}

func TestCallersMistakesBlameNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, stall), serve(t, stall)), config{})
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	for want, spoil := range map[string]func(*http.Request){
		"invalid header":      func(r *http.Request) { r.Header.Set("A", "\n") },
		"ContentLength is 9,": func(r *http.Request) { r.ContentLength = 9 },
		"ContentLength is 2,": func(r *http.Request) { r.ContentLength = 2 },
		"deadline exceeded":   func(r *http.Request) { *r = *r.WithContext(brief) },
	} {
		request, err := http.NewRequest(http.MethodPut, "http://service/", strings.NewReader("four"))
		require.NoError(t, err)
		spoil(request)
		_, err = r.RoundTrip(request)
		assert.ErrorContains(t, err, want)
	}
	assert.Zero(t, r.failures())
	assert.EqualValues(t, 4, r.total().Picks)
}

func TestGetThatBreaksConnectionsDoesNotEmptyThePool(t *testing.T) {
	t.Parallel()
	var poisoned atomic.Int64
	proceed := make(chan struct{})
	r := newRig(t, members(serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if <-proceed; r.Header.Get("Poison") != "" {
			poisoned.Add(1)
			panic(http.ErrAbortHandler)
		}
	})), config{})
	for range 20 {
		r.dial(plainGet)
	}
	r.awaitInFlight(20)
	close(proceed)
	r.awaitInFlight(0)
	assert.Equal(t, 502, r.get("Poison", "yes").StatusCode)
	assert.LessOrEqual(t, poisoned.Load(), int64(3))
}

func TestEachAttemptHasItsOwnTrailer(t *testing.T) {
	t.Parallel()
	first := serve(t, stall)
	second := serve(t, func(w http.ResponseWriter, r *http.Request) { echo(w, r); fmt.Fprint(w, r.Trailer.Get("Sum")) })
	client := newRig(t, inOrder(first, second), config{Repeatable: putsRepeat}).dial("PUT / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n1\r\na\r\n")
	eventually(t, func() bool { return first.hits.Load() == 1 })
	first.CloseClientConnections()
	eventually(t, func() bool { return second.hits.Load() == 1 })
	fmt.Fprint(client, "0\r\nSum: 42\r\n\r\n")
	assert.Equal(t, "a42", readAll(t, client.response()).text)
}
