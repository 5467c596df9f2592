package rotahttp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func TestOnlyRepeatableRequestsAreRescuedFromAHungBackend(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "h2c"} {
		hung := serveAs(t, scheme, stall)
		r := newRig(t, members(hung, serve(t, echo)), config{Repeatable: putsRepeat, Group: groupConfig{Ejection: upstream.Ejection{Base: time.Hour}}})
		var posts []rawClient
		for range 2 { // one goes to each backend
			posts = append(posts, r.dial("POST / HTTP/1.1\r\nHost: x\r\n\r\n"))
			eventually(t, func() bool { return int(r.total().Picks) == len(posts) })
		}
		var clients sync.WaitGroup
		for i := 0; r.stat(0).State != upstream.Ejected; i++ {
			require.Less(t, i, 500)
			clients.Go(func() { assert.Equal(t, "body", r.do("PUT", "body").text) })
			time.Sleep(20 * time.Millisecond)
		}
		clients.Wait()
		r.awaitInFlight(1)
		assert.EqualValues(t, hung.hits.Load()-1, r.Group().Totals().Rescues)
		r.log.await(t, "attempts=2 rescued=true")
		for _, post := range posts {
			post.hangUp()
		}
	}
}

func TestHedgeWinsOnlyWithAGoodAnswer(t *testing.T) {
	t.Parallel()
	slowly := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { time.Sleep(300 * time.Millisecond); answer(status)(w, r) }
	}
	later := func(w http.ResponseWriter, r *http.Request) { time.Sleep(300 * time.Millisecond); slowly(202)(w, r) }
	for _, c := range []struct {
		first, second  http.HandlerFunc
		want, failures int
	}{{stall, answer(201), 201, 0}, {slowly(200), answer(500), 200, 1}, {slowly(200), stall, 200, 0}, {slowly(500), later, 202, 1}, {slowly(503), readThenHangUp, 503, 2}} {
		var hedged atomic.Bool
		onPut := func(handler http.HandlerFunc) *backend {
			return serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPut {
					handler(w, r)
				}
			})
		}
		cfg := config{Repeatable: putsRepeat, Group: groupConfig{Hedge: upstream.Hedge{Ratio: 1, Delay: 10 * time.Millisecond}}}
		cfg.WrapAttempt = func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(r *http.Request) (*http.Response, error) {
				if attempt, _ := rotahttp.AttemptOf(r.Context()); attempt == (rotahttp.Attempt{Number: 2, Member: "1", Hedge: true}) {
					hedged.Store(true)
				}
				return next.RoundTrip(r)
			})
		}
		r := newRig(t, inOrder(onPut(c.first), onPut(c.second)), cfg)
		for range 40 { // earns the budget
			r.do("POST", "")
		}
		assert.Equal(t, fmt.Sprint("backend says ", c.want), r.do("PUT", "x").text)
		assert.Equal(t, c.failures, r.failures())
		assert.True(t, hedged.Load())
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRetryRules(t *testing.T) {
	t.Parallel()
	listing := func(statuses ...int) config {
		return config{Retry: func(r *http.Response) bool { return slices.Contains(statuses, r.StatusCode) }}
	}
	tenant := config{Busy: func(*http.Response) bool { return false }}
	for i, c := range []struct {
		cfg                         config
		method                      string
		size, first, want, busyHits int
	}{
		{config{}, "GET", 0, 429, 429, 1},
		{tenant, "GET", 0, 429, 429, 0},
		{listing(429), "POST", 10, 429, 200, 1},
		{listing(500), "POST", 10, 500, 500, 0},
		{listing(500, 404), "GET", 0, 404, 200, 0},
		{listing(500), "GET", 0, 503, 503, 0},
		{listing(500), "PUT", 10, 500, 500, 0},
		{config{Repeatable: putsRepeat}, "PUT", 64 << 10, 504, 200, 0},
		{config{RetryBuffer: 1 << 20}, "PUT", 1 << 20, 503, 200, 0},
		{config{RetryBuffer: 100}, "PUT", 101, 503, 503, 0},
		{config{RetryBufferTotal: 10_000}, "PUT", 50_000, 503, 503, 0},
	} {
		r := newRig(t, inOrder(serve(t, answer(c.first)), serve(t, echo)), c.cfg)
		got := r.do(c.method, payload(c.size))
		assert.Equal(t, c.want, got.StatusCode, i)
		assert.True(t, c.want != 200 || got.text == payload(c.size), i)
		r.awaitInFlight(0)
		assert.EqualValues(t, c.busyHits, r.stat(0).Busy, i)
		assert.EqualValues(t, 1, r.Stats().Responses[fmt.Sprint(c.want/100, "xx")], i)
	}

	full := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	r := newRig(t, members(serve(t, full), serve(t, full)), listing(429))
	for range 30 {
		assert.Equal(t, "3600", r.get().Header.Get("Retry-After"))
	}
	assert.Zero(t, r.total().Ejections)
}

func TestSilenceInABodyCanBeLimited(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, stallsInBody)), config{BodyTimeout: 50 * time.Millisecond})
	r.dial(plainGet)
	r.log.await(t, "silent for too long")
	assert.Equal(t, 1, r.failures())
}

func stickily(cfg *rotahttp.HandlerConfig) {
	cfg.StickyCookie, cfg.TrustedProxies = "s", []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
}

func TestSessionStaysUntilItsBackendIsUnfit(t *testing.T) {
	t.Parallel()
	list := members(serve(t, answer(200)), serve(t, answer(201)), serve(t, answer(202)))
	one, other := newRig(t, list[:1], config{}, stickily), newRig(t, list, config{}, stickily)

	// Clients keep this value, so it can never change.
	const cookie = "s=v1.23dda44ebf752a10914b8330"
	assert.Equal(t, cookie+"; Path=/; HttpOnly; SameSite=Lax", one.get().Header.Get("Set-Cookie"))
	assert.Contains(t, one.get("X-Forwarded-Proto", "https").Header.Get("Set-Cookie"), "; Secure")
	for range 6 {
		got := other.get("Cookie", "a=b; s=v1.stale; "+cookie)
		assert.Equal(t, 200, got.StatusCode)
		assert.Empty(t, got.Header["Set-Cookie"])
	}
	for _, damaged := range []string{"s=", "s=v2.abc", cookie + "0"} {
		assert.NotEmpty(t, other.get("Cookie", damaged).Header["Set-Cookie"], damaged)
	}

	require.NoError(t, other.Group().Drain("0"))
	moved := other.get("Cookie", cookie)
	next, _, _ := strings.Cut(moved.Header.Get("Set-Cookie"), ";")
	require.NoError(t, other.Group().Resume("0"))
	assert.NotEqual(t, 200, moved.StatusCode)
	for range 6 {
		assert.Equal(t, moved.StatusCode, other.get("Cookie", next).StatusCode)
	}
}

func TestOneSessionsErrorsDoNotEjectItsBackend(t *testing.T) {
	t.Parallel()
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Bad") != "" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	r := newRig(t, members(serve(t, handler), serve(t, handler)), config{}, stickily)
	bad, _, _ := strings.Cut(r.get().Header.Get("Set-Cookie"), ";")
	good, _, _ := strings.Cut(r.get().Header.Get("Set-Cookie"), ";")
	for range 50 {
		r.get("Cookie", bad, "Bad", "yes")
		r.get("Cookie", good)
	}
	assert.Zero(t, r.total().Ejections)
}

func TestWaitingForARescueDoesNotHoldBackAResend(t *testing.T) {
	t.Parallel()
	var puts atomic.Int64
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && puts.Add(1) == 1 {
			_, _ = io.Copy(io.Discard, r.Body)
			time.Sleep(150 * time.Millisecond)
			panic(http.ErrAbortHandler)
		}
		echo(w, r)
	})), config{Repeatable: putsRepeat})
	r.get()
	request, err := http.NewRequest(http.MethodPut, "http://service/", strings.NewReader(payload(1<<20)))
	require.NoError(t, err)
	response, err := (&http.Client{Transport: r, Timeout: 20 * time.Second}).Do(request)
	require.NoError(t, err)
	assert.Len(t, readAll(t, response).text, 1<<20)
}

func TestRescueUnderALimitTakesThePlaceOfItsFirstAttempt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 2, config{Group: groupConfig{MaxInFlight: 1}})
		defer f.traffic(10*time.Millisecond, func() { assert.Equal(t, 200, f.send("GET")) })()
		time.Sleep(time.Second)
		go func() {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://service/hangs", nil)
			_, _ = f.RoundTrip(request)
		}()
		time.Sleep(20 * time.Second)
		assert.EqualValues(t, 1, f.Group().Totals().Rescues)
		assert.Zero(t, f.Group().Totals().Queued)
	})
}

func TestRescueThatIsRefusedLeavesItsFirstAttemptRunning(t *testing.T) {
	t.Parallel()
	for limit, refusalTakes := range map[int]time.Duration{1: 5 * time.Millisecond, 100: 200 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			var asked atomic.Int64
			list, err := rotahttp.Backends("a:80", "b:80", "c:80")
			require.NoError(t, err)
			transport, err := rotahttp.NewTransport(list, config{Group: groupConfig{MaxInFlight: limit}, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
				status, takes := http.StatusOK, 4*time.Millisecond
				switch {
				case r.URL.Path == "/report" && asked.Add(1) == 1, r.URL.Host == "a:80" && asked.Load() > 0:
					takes = 3 * time.Second
				case r.URL.Path == "/report":
					status, takes = http.StatusTooManyRequests, refusalTakes
				}
				if !pause.For(r.Context(), takes) {
					return nil, r.Context().Err()
				}
				return &http.Response{StatusCode: status, Body: http.NoBody}, nil
			})})
			require.NoError(t, err)
			defer transport.Close()
			f := &fleet{Transport: transport}
			defer f.traffic(10*time.Millisecond, func() { f.send("GET") })()
			time.Sleep(time.Second + 5*time.Millisecond)

			route := transport.With(rotahttp.Rules{Only: func(_ *http.Request, m member) bool { return m.Value.Host == "a:80" || asked.Load() > 0 }})
			response, err := route.RoundTrip(httptest.NewRequest(http.MethodGet, "/report", nil))
			require.NoError(t, err)
			assert.Equal(t, http.StatusOK, response.StatusCode)
			assert.Greater(t, asked.Load(), int64(1), "it was rescued")
		})
	}
}
