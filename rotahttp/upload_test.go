package rotahttp_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// acceptsEarly answers 202 and then reads the body. It reports how much it got.
func acceptsEarly(t *testing.T) (*backend, <-chan int64) {
	got := make(chan int64, 1)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nok")
		n, _ := io.CopyN(io.Discard, buffered, r.ContentLength)
		got <- n
	}), got
}

func TestUploadGoesOnAfterAnEarlySuccess(t *testing.T) {
	t.Parallel()
	b, got := acceptsEarly(t)
	r := newRig(t, members(b), config{})
	for _, readResponse := range []bool{true, false} {
		body, producer := io.Pipe()
		request, err := http.NewRequest(http.MethodPost, "http://service/", body)
		require.NoError(t, err)
		request.ContentLength = 1 << 20
		response, err := r.RoundTrip(request)
		require.NoError(t, err)
		if readResponse {
			readAll(t, response)
		}
		response.Body.Close()
		_, _ = io.WriteString(producer, payload(1<<20))
		require.NoError(t, producer.Close())
		assert.EqualValues(t, 1<<20, <-got)
	}

	// One client sends on at once, and another only when it has the answer.
	assert.Equal(t, "ok", r.do("POST", payload(1<<20)).text)
	assert.EqualValues(t, 1<<20, <-got)
	client := r.dial("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 4\r\n\r\nab")
	assert.Equal(t, "ok", readAll(t, client.response()).text)
	fmt.Fprint(client, "cd")
	assert.EqualValues(t, 4, <-got)
}

func TestUploadOutlastsASlowBackendAnUnreadAnswerAndAShutdown(t *testing.T) {
	t.Parallel()
	const size = 16 << 20 // more than the sockets hold
	var got atomic.Int64
	b := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 202 Accepted\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n")
		time.Sleep(700 * time.Millisecond)
		n, _ := io.CopyN(io.Discard, buffered, size)
		got.Add(n)
	})
	assert.Equal(t, "ok", newRig(t, members(b), config{}).do("POST", strings.Repeat("x", size)).text)

	r := newRig(t, members(b), config{}) // with no connection that the backend is about to close
	body := &countedBody{Reader: strings.NewReader(strings.Repeat("x", size))}
	request, err := http.NewRequest(http.MethodPost, "http://service/", body)
	require.NoError(t, err)
	request.ContentLength = size
	response, err := r.RoundTrip(request)
	require.NoError(t, err)
	response.Body.Close()
	require.NoError(t, r.Shutdown(t.Context()))
	assert.EqualValues(t, 1, body.closes.Load())
	eventually(t, func() bool { return got.Load() == 2*size })
}

func TestDrainWaitsForAnUploadThatHasHadItsAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, http.NewResponseController(w).EnableFullDuplex())
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusAccepted)
		w.(http.Flusher).Flush()
		_, _ = io.Copy(io.Discard, r.Body)
	})), config{})
	body, rest := io.Pipe()
	request, err := http.NewRequest(http.MethodPost, "http://service/", io.MultiReader(strings.NewReader(payload(64<<10)), body))
	require.NoError(t, err)
	response, err := r.RoundTrip(request)
	require.NoError(t, err)
	assert.Equal(t, http.StatusAccepted, readAll(t, response).StatusCode)

	id := r.stat(0).ID
	require.NoError(t, r.Group().Drain(id))
	assert.Equal(t, 1, r.stat(0).InFlight)
	require.NoError(t, rest.Close())
	assert.NoError(t, r.Group().WaitDrained(t.Context(), id))
}

func TestCallbacksMayReadTheBodyIfTheyPutItBack(t *testing.T) {
	t.Parallel()
	peek := func(r *http.Request) bool {
		text, _ := io.ReadAll(r.Body)
		if r.Header.Get("Keep") == "" {
			r.Body = io.NopCloser(bytes.NewReader(text))
		}
		return false
	}
	for _, cfg := range []config{{Repeatable: peek}, {LongPoll: peek}, {Key: func(r *http.Request) rota.Key { peek(r); return rota.NoKey }}} {
		r := newRig(t, members(serve(t, echo)), cfg)
		assert.Equal(t, "prompt", r.do("POST", "prompt").text)
		assert.Equal(t, 502, r.do("POST", "prompt", "Keep", "yes").StatusCode)
		r.log.await(t, "has read the request's body and not put it back")

		body := &countedBody{Reader: strings.NewReader("prompt")}
		response, err := (&http.Client{Transport: r}).Post("http://service/", "", body)
		require.NoError(t, err)
		assert.Equal(t, "prompt", readAll(t, response).text)
		eventually(t, func() bool { return body.closes.Load() == 1 })
	}
}

func TestPostAbandonedInTheQueueDoesNotArriveWhole(t *testing.T) {
	t.Parallel()
	arrivesWhole := func(size int) bool {
		var whole atomic.Int64
		r := newRig(t, members(serve(t, func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); r.Method == http.MethodGet {
				stall(w, r)
			} else if err == nil {
				whole.Add(1)
			}
		})), config{RetryBuffer: 1000, Group: groupConfig{MaxInFlight: 1}})
		holder := r.dial(plainGet)
		r.awaitInFlight(1)
		client := r.dial(fmt.Sprintf("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", size, payload(size)))
		eventually(t, func() bool { return r.Group().Totals().Queued == 1 })
		time.Sleep(50 * time.Millisecond)
		if client.hangUp(); size == 2 {
			eventually(t, func() bool { return r.Group().Totals().Queued == 0 })
		}
		holder.hangUp()
		r.log.await(t, "method=POST path=/ status=499")
		assert.Zero(t, r.failures())
		return whole.Load() > 0
	}
	assert.False(t, arrivesWhole(2), "within the buffer")
	// The server gets only a moment to notice the hang-up, which a busy machine can miss.
	assert.False(t, arrivesWhole(2000) && arrivesWhole(3000) && arrivesWhole(4000), "beyond the buffer")
}

func TestConditionalWriteIsNotRepeatedAfterA503(t *testing.T) {
	t.Parallel()
	for _, condition := range []string{"If-Match", "If-None-Match", "If-Unmodified-Since", "If"} {
		second := serve(t, answer(412))
		r := newRig(t, inOrder(dead(t), serve(t, answer(503)), second), config{Group: groupConfig{Ejection: upstream.Ejection{Disabled: true}}})
		assert.Equal(t, 503, r.do("PUT", "x", condition, "*").StatusCode)
		assert.Equal(t, 503, r.do("DELETE", "", condition, "*").StatusCode)
		assert.Zero(t, second.hits.Load())
		assert.Equal(t, 412, r.get(condition, "*").StatusCode)
	}
}

func TestWriteIsNotResentOnAUsedConnectionThatBreaks(t *testing.T) {
	t.Parallel()
	b := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			readThenHangUp(w, r)
		}
	})
	r := newRig(t, members(b), config{})
	for _, method := range []string{"PUT", "DELETE"} {
		r.get()
		assert.Equal(t, 502, r.do(method, "").StatusCode)
	}
	assert.EqualValues(t, 4, b.hits.Load())
}

func TestWriteIsNeitherHedgedNorRescued(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 2, config{Group: groupConfig{Hedge: upstream.Hedge{Ratio: 1, Delay: 10 * time.Millisecond}}})
		defer f.traffic(10*time.Millisecond, func() { f.send("GET") })()
		time.Sleep(time.Second)
		f.pause(0, time.Second)
		var writers sync.WaitGroup
		for i := range 8 {
			writers.Go(func() { assert.Equal(t, 200, f.send([]string{"PUT", "DELETE"}[i/4])) })
		}
		writers.Wait()
		assert.NotZero(t, f.Group().Stats()[0].Ejections)
		assert.EqualValues(t, 8, f.writes.Load())
	})
}

// hedging has earned the budget for a hedge after 10 ms. Its backends answer a POST at once.
func hedging(t *testing.T, handlers ...http.HandlerFunc) *rig {
	var backends []*backend
	for _, handler := range handlers {
		backends = append(backends, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost {
				handler(w, r)
			}
		}))
	}
	cfg := config{Repeatable: putsRepeat}
	cfg.Group.Hedge = upstream.Hedge{Ratio: 1, Delay: 10 * time.Millisecond}
	r := newRig(t, inOrder(backends...), cfg)
	for range 40 {
		r.do("POST", "")
	}
	return r
}

func TestRefusalOfAWriteWaitsForItsOtherCopy(t *testing.T) {
	t.Parallel()
	after := func(delay time.Duration, status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { time.Sleep(delay); w.WriteHeader(status) }
	}
	const soon, late = 200 * time.Millisecond, 400 * time.Millisecond
	assert.Equal(t, 204, hedging(t, after(soon, 204), answer(404)).do("DELETE", "").StatusCode)
	assert.Equal(t, 204, hedging(t, after(soon, 404), after(late, 204)).do("DELETE", "").StatusCode)
	assert.Equal(t, 404, hedging(t, after(soon, 404), answer(404)).do("DELETE", "").StatusCode)
	assert.Equal(t, 404, hedging(t, stall, answer(404)).get().StatusCode, "a read does not wait")
	assert.Equal(t, 403, hedging(t, after(soon, 403), stall).do("DELETE", "").StatusCode, "no copy causes this")
}
