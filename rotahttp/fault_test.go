package rotahttp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

// byMethod sends GETs and POSTs to different backends of two.
func byMethod(r *http.Request) rota.Key {
	for n := uint64(0); ; n++ {
		if hash, _ := rota.IntKey(n).Hash(); (hash%2 == 0) == (r.Method == http.MethodGet) {
			return rota.IntKey(n)
		}
	}
}

const halfAnUpload = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\npartial"

func TestClientsThatHangUpBlameNobody(t *testing.T) {
	t.Parallel()
	for _, request := range []string{"GET / HTTP/1.1\r\nHost: x\r\n\r\n", halfAnUpload} {
		r := newRig(t, members(serve(t, stall), serve(t, stall)), config{})
		var clients []rawClient
		for range 100 {
			clients = append(clients, r.dial(request))
		}
		r.awaitInFlight(100)
		for _, c := range clients {
			c.hangUp()
		}
		assert.Zero(t, r.failures())
	}
}

func TestBrokenUploadBlamesNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, echo), serve(t, echo)), config{})
	for range 20 {
		got := r.dial("PUT / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\nnonsense\r\n").response()
		assert.Equal(t, 400, got.StatusCode)
	}
	assert.Zero(t, r.failures())
	assert.EqualValues(t, 20, r.total().Picks)
}

func TestStalledClientHearsThatItsBackendDied(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "h2c"} {
		b := serveAs(t, scheme, stall)
		r := newRig(t, members(b), config{})
		client := r.dial(halfAnUpload)
		eventually(t, func() bool { return b.hits.Load() == 1 })
		b.CloseClientConnections()
		assert.Equal(t, 502, readAll(t, client.response()).StatusCode)
		r.awaitInFlight(0)
	}
}

func TestOnlyAWholeRequestCanBeAbandoned(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "h2c"} {
		b := serveAs(t, scheme, stall)
		r := newRig(t, members(b), config{})
		hangUpAfter := func(request string) {
			before, client := b.hits.Load(), r.dial(request)
			eventually(t, func() bool { return b.hits.Load() > before })
			client.hangUp()
			r.awaitInFlight(0)
		}
		for range 10 {
			hangUpAfter(halfAnUpload)
		}
		assert.Zero(t, r.stat(0).Abandoned, "the backend was waiting for the client")
		hangUpAfter("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 0\r\n\r\n")
		assert.EqualValues(t, 1, r.stat(0).Abandoned)
	}
}

func TestPutMovesToAnotherBackendInMidUpload(t *testing.T) {
	t.Parallel()
	first, second := serve(t, stall), serve(t, echo)
	client := newRig(t, inOrder(first, second), config{Repeatable: putsRepeat}).dial("PUT / HTTP/1.1\r\nHost: x\r\nContent-Length: 6\r\n\r\nabc")
	eventually(t, func() bool { return first.hits.Load() == 1 })
	first.CloseClientConnections()
	eventually(t, func() bool { return second.hits.Load() == 1 })
	fmt.Fprint(client, "def")
	assert.Equal(t, "abcdef", readAll(t, client.response()).text)
}

func TestSlowUploadIsNeitherSilenceNorATimeout(t *testing.T) {
	t.Parallel()
	cfg := config{ResponseTimeout: 300 * time.Millisecond, Key: byMethod}
	cfg.Group.Policy, cfg.Group.Ejection.Silence = upstream.Hash, 100*time.Millisecond
	r := newRig(t, members(serve(t, echo), serve(t, echo)), cfg)
	var uploads []rawClient
	for began := time.Now(); time.Since(began) < 600*time.Millisecond; time.Sleep(30 * time.Millisecond) {
		uploads = append(uploads, r.dial("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\na"))
		r.get()
	}
	require.Equal(t, len(uploads), max(r.stat(0).InFlight, r.stat(1).InFlight), "one backend has them all")
	require.Equal(t, r.stat(0).Picks, r.stat(1).Picks, "and the other has the GETs")
	for _, client := range uploads {
		fmt.Fprint(client, "b")
		assert.Equal(t, "ab", readAll(t, client.response()).text)
	}
	assert.Zero(t, r.total().Ejections)
}

func TestResponseThatBreaksOffIsAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})), config{})
	_, err := io.ReadAll(r.dial("GET / HTTP/1.1\r\nHost: x\r\n\r\n").response().Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF, "the client must not take it for the whole")
	assert.Equal(t, 1, r.failures())
}

func TestBackendKilledUnderLoadLosesNoGetAndRepeatsNoPost(t *testing.T) {
	t.Parallel()
	var executed sync.Map
	var twice, sent, lostGets, lostPosts atomic.Int64
	work := func(_ http.ResponseWriter, r *http.Request) {
		if id, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
			if _, again := executed.LoadOrStore(string(id), true); again {
				twice.Add(1)
			}
		}
		time.Sleep(time.Millisecond)
	}
	doomed := serve(t, work)
	r := newRig(t, members(doomed, serve(t, work), serve(t, work)), config{})
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for n := sent.Add(1); n <= 800; n = sent.Add(1) {
				if n == 200 {
					assert.NoError(t, doomed.Config.Close())
				}
				if n%2 == 0 && r.get().StatusCode != http.StatusOK {
					lostGets.Add(1)
				} else if r.do("POST", fmt.Sprint(n)).StatusCode != http.StatusOK {
					lostPosts.Add(1)
				}
			}
		})
	}
	clients.Wait()
	assert.Zero(t, lostGets.Load())
	assert.Zero(t, twice.Load())
	assert.LessOrEqual(t, lostPosts.Load(), int64(16), "only those on its open connections")
	assert.Equal(t, upstream.Ejected, r.stat(0).State)
}

func TestFlappingBackendIsEjectedAndRecoversEachTime(t *testing.T) {
	t.Parallel()
	var status atomic.Int64
	flapping := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) })
	r := newRig(t, members(flapping, serve(t, echo)), config{Group: groupConfig{Ejection: upstream.Ejection{Base: 30 * time.Millisecond}}})
	for range 3 {
		for _, phase := range []struct {
			status int64
			state  upstream.State
		}{{503, upstream.Ejected}, {200, upstream.Healthy}} {
			status.Store(phase.status)
			eventually(t, func() bool { return assert.Equal(t, 200, r.get().StatusCode) && r.stat(0).State == phase.state })
		}
	}
}

func TestHungBackendIsEjectedWhileItsRequestsWait(t *testing.T) {
	t.Parallel()
	for _, request := range []string{"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\nx"} {
		r := newRig(t, members(serve(t, stall), serve(t, echo)), config{})
		for i := 0; r.stat(0).State != upstream.Ejected; i++ {
			require.Less(t, i, 300)
			r.dial(request)
			time.Sleep(20 * time.Millisecond)
		}
		assert.Contains(t, r.stat(0).Reason, "no answer")
	}
}

func TestHealthChecksTakeABackendDownAndUp(t *testing.T) {
	t.Parallel()
	var status atomic.Int64
	b := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/healthz?deep=1", r.RequestURI)
		w.WriteHeader(int(status.Load()))
	})
	status.Store(404)
	cfg := config{HealthPath: "/healthz?deep=1"}
	cfg.Group.Check.Interval, cfg.Group.Check.Timeout = 5*time.Millisecond, 10*time.Second
	r := newRig(t, members(b), cfg)
	eventually(t, func() bool { return r.stat(0).Reason == "check failed: status 404" })
	status.Store(204)
	eventually(t, func() bool { return r.stat(0).State == upstream.Healthy })
}

func TestOnlyABodyOfKnownLengthMustKeepComing(t *testing.T) {
	t.Parallel()
	for head, limited := range map[string]bool{"Content-Length: 9": true, "Content-Type: text/event-stream": false} {
		synctest.Test(t, func(t *testing.T) {
			ours, theirs := net.Pipe()
			go func() {
				_, _ = http.ReadRequest(bufio.NewReader(theirs))
				fmt.Fprint(theirs, "HTTP/1.1 200 OK\r\n"+head+"\r\n\r\nhalf")
				time.Sleep(time.Hour)
				theirs.Close()
			}()
			list, _ := rotahttp.Backends("files:80")
			transport, err := rotahttp.NewTransport(list, config{Dial: func(context.Context, string, string) (net.Conn, error) { return ours, nil }})
			require.NoError(t, err)
			defer transport.Close()
			response, err := (&http.Client{Transport: transport}).Get("http://files/")
			require.NoError(t, err)
			defer response.Body.Close()
			began := time.Now()
			_, err = io.ReadAll(response.Body)
			assert.Equal(t, limited, os.IsTimeout(err))
			assert.Equal(t, limited, time.Since(began) == 5*time.Minute)
			time.Sleep(time.Hour)
		})
	}
}
