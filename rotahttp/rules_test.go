package rotahttp_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

type rules = rotahttp.Rules

func except(id string) rules {
	return rules{Only: func(_ *http.Request, m member) bool { return m.ID != id }}
}

// fetch returns the status, or the error of the request or of its body.
func fetch(via http.RoundTripper, method, target, body string) (int, error) {
	request, _ := http.NewRequest(method, target, struct{ io.Reader }{strings.NewReader(body)}) // it has no GetBody
	if body == "" {
		request.Body = nil
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func statusOf(t *testing.T, via http.RoundTripper) int {
	t.Helper()
	status, err := fetch(via, http.MethodGet, "http://service/", "")
	require.NoError(t, err)
	return status
}

// simulated returns a transport to the backends a, b and so on, for tests under synctest.
func simulated(t *testing.T, hosts string, cfg config, answer roundTripFunc) *rotahttp.Transport {
	var list []member
	for _, host := range strings.Split(hosts, "") {
		list = append(list, member{ID: host, Value: &url.URL{Scheme: "http", Host: host}})
	}
	cfg.Base = answer
	transport, err := rotahttp.NewTransport(list, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, transport.Close()) })
	return transport
}

func answerAfter(r *http.Request, delay time.Duration) (*http.Response, error) {
	select {
	case <-time.After(delay):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func TestOnlyHoldsOnEveryAttemptAndNarrows(t *testing.T) {
	t.Parallel()
	backends := []*backend{serve(t, answer(200)), serve(t, answer(200)), serveAs(t, "h2c", answer(503)), dead(t)}
	r := newRig(t, members(backends...), config{Group: groupConfig{Hedge: upstream.Hedge{Ratio: 1, Delay: time.Microsecond}}})
	route := r.With(except("0")).With(rules{Timeout: time.Minute}).With(except("1"))
	for range 30 {
		status, _ := fetch(route, http.MethodGet, "http://service/", "")
		assert.NotEqual(t, 200, status)
	}
	assert.Zero(t, backends[0].hits.Load()+backends[1].hits.Load())
	assert.EqualValues(t, 30, r.Stats().Requests)

	_, err := fetch(route.With(except("2")).With(except("3")), http.MethodGet, "http://service/", "")
	assert.ErrorIs(t, err, rota.ErrNoNodes)

	require.NoError(t, route.Close())
	require.NoError(t, route.Shutdown(t.Context()))
	assert.Same(t, r.Group(), route.Group())
	assert.Equal(t, 200, statusOf(t, r.With(except("2"))))
}

func TestOnlyKeepsASessionFromItsBackend(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, answer(201)), serve(t, answer(202))), config{})
	through := func(via *rotahttp.Transport, cookies []*http.Cookie) *http.Response {
		w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		for _, cookie := range cookies {
			request.AddCookie(cookie)
		}
		rotahttp.NewProxy(via, handlerConfig{StickyCookie: "s"}).ServeHTTP(w, request)
		return w.Result()
	}
	cookies := through(r.With(except("1")), nil).Cookies()
	for range 5 {
		assert.Equal(t, 202, through(r.With(except("0")), cookies).StatusCode)
		assert.Equal(t, 201, through(r.With(rules{Timeout: time.Minute}), cookies).StatusCode)
	}
}

func TestEachRouteKeepsItsOwnSession(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		transport := simulated(t, "abcxyz", config{}, func(r *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Backend": {r.URL.Host}}, Body: http.NoBody}, nil
		})
		list := transport.Group().Members()
		for i := range 3 {
			list[i].Priority = 1 // x, y and z come first, as canaries do
		}
		site := &url.URL{Scheme: "http", Host: "shop"}
		visit := func(jar http.CookieJar, allowed string) string {
			route := transport.With(rules{Only: func(_ *http.Request, m member) bool { return strings.Contains(allowed, m.ID) }})
			w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			for _, cookie := range jar.Cookies(site) {
				request.AddCookie(cookie)
			}
			rotahttp.NewProxy(route, handlerConfig{StickyCookie: "s"}).ServeHTTP(w, request)
			jar.SetCookies(site, w.Result().Cookies())
			return w.Header().Get("Backend")
		}
		for _, routes := range [][2]string{{"abc", "xyz"}, {"xyz", "abc"}} {
			for range 20 {
				jar, _ := cookiejar.New(nil)
				require.NoError(t, transport.Group().Update(list[1:5]))
				first := visit(jar, routes[0]) + visit(jar, routes[1])
				require.NoError(t, transport.Group().Update(list))
				for range 2 {
					require.Equal(t, first, visit(jar, routes[0])+visit(jar, routes[1]))
				}
			}
		}
	})
}

func TestRedirectIsCheckedAcrossRules(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, http.RedirectHandler("http://elsewhere/", http.StatusFound).ServeHTTP)), config{})
	eachTime := roundTripFunc(func(request *http.Request) (*http.Response, error) { return r.With(rules{}).RoundTrip(request) })
	_, err := (&http.Client{Transport: rotahttp.ByHost{"": eachTime}}).Get("http://service/")
	assert.ErrorContains(t, err, "redirects to another host")
}

func TestHTTPSRequestSpendsNoAttemptOnPlainBackends(t *testing.T) {
	t.Parallel()
	plain, secure := serve(t, answer(201)), serveAs(t, "https", answer(202))
	roots := secure.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	r := newRig(t, members(secure, plain, plain, plain), config{TLS: &tls.Config{RootCAs: roots}, Group: groupConfig{MaxAttempts: 1}})
	for _, via := range []http.RoundTripper{r, r.With(except("1"))} {
		for range 8 {
			status, err := fetch(via, http.MethodPost, "https://service/", "secret")
			require.NoError(t, err)
			assert.Equal(t, 202, status)
		}
	}
	_, err := fetch(r.With(except("0")), http.MethodGet, "https://service/", "")
	assert.ErrorContains(t, err, "has no TLS")
	assert.EqualValues(t, 16, r.total().Picks)
}

func TestNarrowestRuleWinsAndNegativeOnesAreIgnored(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		transport := simulated(t, "abc", config{DisableRescue: true}, func(r *http.Request) (*http.Response, error) { return answerAfter(r, time.Hour) })
		route := transport.With(rules{ResponseTimeout: time.Second, MaxAttempts: 2})
		always := func(*http.Request) bool { return true }
		for want, r := range map[time.Duration]rules{
			time.Second:             {ResponseTimeout: -1, Timeout: -1, MaxAttempts: -1, RetryFor: -1, BodyTimeout: -1},
			2 * time.Second:         {Repeatable: always},
			3 * time.Second:         {Repeatable: always, MaxAttempts: 3},
			1500 * time.Millisecond: {Repeatable: always, Timeout: 1500 * time.Millisecond},
			2 * time.Minute:         {ResponseTimeout: 2 * time.Minute},
			time.Hour:               {LongPoll: always},
		} {
			began := time.Now()
			_, _ = fetch(route.With(r), http.MethodPost, "http://service/", "")
			assert.Equal(t, want, time.Since(began))
		}
	})
}

func TestCriticalRouteLeavesTheQueueFirst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		order := make(chan string, 4)
		transport := simulated(t, "a", config{Group: groupConfig{MaxInFlight: 1}}, func(r *http.Request) (*http.Response, error) {
			order <- r.URL.Path
			return answerAfter(r, time.Second)
		})
		for i, path := range []string{"/first", "/low", "/usual", "/high"} {
			go func() {
				_, _ = fetch(transport.With(rules{Criticality: i - 2}), http.MethodGet, "http://service"+path, "")
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		assert.Equal(t, "/first/high/usual/low", <-order+<-order+<-order+<-order)
	})
}

func TestRoutesRetryDoesNotChangeBlame(t *testing.T) {
	t.Parallel()
	for status, failures := range map[int]int{404: 0, 503: 1} {
		r := newRig(t, inOrder(serve(t, answer(status)), serve(t, answer(200))), config{})
		route := r.With(rules{Retry: func(r *http.Response) bool { return r.StatusCode == http.StatusNotFound }})
		assert.Equal(t, map[int]int{404: 200, 503: 503}[status], statusOf(t, route))
		assert.Equal(t, failures, r.failures())
	}
}

func TestRetryForOutlastsARestart(t *testing.T) {
	t.Parallel()
	const s = time.Second
	for name, c := range map[string]struct {
		rules                        rules
		group, back, deadline, takes time.Duration
	}{
		"by a rule":    {rules: rules{RetryFor: 10 * s}, back: 5 * s, takes: 5 * s},
		"by the group": {group: 10 * s, back: 5 * s, takes: 5 * s},
		"for ever":     {rules: rules{RetryFor: 1<<63 - 1}, back: 5 * s, takes: 5 * s},
		"too short":    {rules: rules{RetryFor: 3 * s}, group: 10 * s, back: 5 * s, takes: 3 * s},
		"Timeout":      {rules: rules{RetryFor: 10 * s, Timeout: 2 * s}, back: 5 * s, takes: 2 * s},
		"deadline":     {rules: rules{RetryFor: 10 * s}, deadline: 2 * s, back: 5 * s, takes: 2 * s},
	} {
		for _, listed := range []bool{true, false} {
			for _, cookie := range []string{"", "session"} {
				t.Run(name+"/"+map[bool]string{true: "refusing", false: "unlisted"}[listed]+"/"+cookie, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						var down atomic.Bool
						transport := simulated(t, "a", config{ResponseTimeout: s / 20, Group: groupConfig{RetryFor: c.group}}, func(r *http.Request) (*http.Response, error) {
							if down.Load() {
								r.Body.Close()
								return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
							}
							defer r.Body.Close()
							body, _ := io.ReadAll(r.Body)
							return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(strings.NewReader(string(body)))}, nil
						})
						var log syncBuffer
						proxy := rotahttp.NewProxy(transport.With(c.rules), handlerConfig{StickyCookie: cookie, Logger: log.logger()})
						body, w := strings.Repeat("x", 200_000), httptest.NewRecorder()
						proxy.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader("hello")))
						request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
						for _, cookie := range w.Result().Cookies() {
							request.AddCookie(cookie)
						}
						if c.deadline > 0 {
							ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
							defer cancel()
							request = request.WithContext(ctx)
						}
						list := transport.Group().Members()
						if down.Store(true); !listed {
							require.NoError(t, transport.Group().Update(nil))
						}
						defer time.AfterFunc(c.back, func() { down.Store(false); _ = transport.Group().Update(list) }).Stop()

						began, w := time.Now(), httptest.NewRecorder()
						proxy.ServeHTTP(w, request)
						assert.InDelta(t, c.takes, time.Since(began), float64(s/2))
						switch {
						case c.takes == c.back:
							assert.Equal(t, len(body), w.Body.Len())
						case !listed:
							assert.Equal(t, 503, w.Code)
						case c.deadline > 0:
							assert.Equal(t, 504, w.Code)
						default:
							assert.Equal(t, 502, w.Code)
						}
						assert.NotContains(t, log.text.String(), "full")
					})
				})
			}
		}
	}
}

// A host that is restarting may drop a dial, and refuse it only later.
func TestRetryForOutlastsDialsThatTakeLongerThanTheRouteWaits(t *testing.T) {
	t.Parallel()
	const s = time.Second
	for name, c := range map[string]struct{ dropsFor, back, takes time.Duration }{
		"dropped":                {dropsFor: 5 * s, back: 5 * s, takes: 5 * s},
		"dropped, then refused":  {dropsFor: 2 * s, back: 5 * s, takes: 5 * s},
		"dropped for too long":   {dropsFor: 20 * s, back: 20 * s, takes: 10 * s},
		"then refused, too long": {dropsFor: 5 * s, back: 12 * s, takes: 10 * s},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var dials, arrived atomic.Int64
				began := time.Now()
				dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
					dials.Add(1)
					switch now := time.Since(began); {
					case now < c.dropsFor:
						<-ctx.Done()
						return nil, ctx.Err()
					case now < c.back:
						return nil, syscall.ECONNREFUSED
					}
					near, far := net.Pipe()
					go func() {
						defer far.Close()
						if r, err := http.ReadRequest(bufio.NewReader(far)); err == nil {
							arrived.Add(1)
							_, _ = io.Copy(io.Discard, r.Body)
							fmt.Fprint(far, "HTTP/1.1 204 No Content\r\n\r\n")
						}
					}()
					return near, nil
				}
				transport, err := rotahttp.NewTransport([]member{{ID: "a", Value: &url.URL{Scheme: "http", Host: "a"}}}, config{Dial: dial})
				require.NoError(t, err)
				defer transport.Close()

				_, err = fetch(transport.With(rules{RetryFor: 10 * s, ResponseTimeout: s / 50}), http.MethodPost, "http://service/", "x")
				assert.InDelta(t, c.takes, time.Since(began), float64(s/2))
				if c.takes == c.back {
					assert.NoError(t, err)
					assert.EqualValues(t, 1, arrived.Load())
				}
				assert.Less(t, dials.Load(), int64(70))
			})
		})
	}
}

func TestRetryForDoesNotRepeatAWriteThatARouteGaveUpOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 2, config{})
		_, err := fetch(f.With(rules{RetryFor: time.Minute, ResponseTimeout: time.Second}), http.MethodPost, "http://service/hangs", "")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 1, f.writes.Load())
	})
}

// slowBody gives nothing until its request ends.
type slowBody struct{ context.Context }

func (b slowBody) Read([]byte) (int, error) { <-b.Done(); return 0, b.Err() }

// Every backend often gets the other route too. One that answered nothing would look like a hang.
func TestRoutesShortTimeoutEjectsNobody(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for name, short := range map[string]rules{"response": {ResponseTimeout: 100 * ms}, "whole": {Timeout: 100 * ms}, "body": {BodyTimeout: 100 * ms}} {
		for _, slowOn := range []string{"a", "abc"} {
			for _, gap := range []time.Duration{50 * ms, 1100 * time.Microsecond} { // a tenth of the traffic, and four fifths
				t.Run(name+"/"+slowOn+"/"+gap.String(), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						f := &fleet{Transport: simulated(t, "abc", config{}, func(r *http.Request) (*http.Response, error) {
							switch {
							case r.URL.Path != "/slow" || !strings.Contains(slowOn, r.URL.Host):
								return answerAfter(r, 4*ms)
							case name == "body":
								return &http.Response{StatusCode: http.StatusOK, ContentLength: 9, Body: io.NopCloser(slowBody{r.Context()})}, nil
							default:
								return answerAfter(r, 300*ms)
							}
						})}
						stopOthers := f.traffic(5*ms, func() { assert.Equal(t, 200, f.send(http.MethodPost)) })
						stop := f.traffic(gap, func() {
							time.Sleep(rand.N(10 * ms)) // or the turns could give all of the other route to one backend
							_, _ = fetch(f.With(short), http.MethodGet, "http://service/slow", "")
						})
						time.Sleep(3 * time.Second)
						stop()
						stopOthers()
						for _, s := range f.Group().Stats() {
							assert.Zero(t, s.Ejections+s.Failures, "%+v", s)
						}
					})
				})
			}
		}
	}
}

func TestRoutesShortTimeoutReplacesOnlyADeadHTTP2Connection(t *testing.T) {
	t.Parallel()
	short := rules{ResponseTimeout: 20 * time.Millisecond}
	var dials atomic.Int64
	r := newRig(t, members(serveAs(t, "h2c", stall)), config{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	for range 10 {
		_, err := fetch(r.With(short), http.MethodPost, "http://service/", "")
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	assert.EqualValues(t, 1, dials.Load())

	route := newRig(t, members(scripted(t, nil)), config{}).With(short)
	eventually(t, func() bool {
		status, _ := fetch(route, http.MethodPost, "http://service/", "")
		return status == http.StatusOK
	})
}

func TestHangIsFoundThroughARouteWithAShortTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3, config{})
		route := f.With(rules{ResponseTimeout: 30 * time.Millisecond})
		stop := f.traffic(10*time.Millisecond, func() { assert.Equal(t, 200, statusOf(t, route)) })
		time.Sleep(time.Second)
		f.pause(1, time.Hour)
		time.Sleep(2 * time.Second)
		stop()
		assert.Equal(t, upstream.Ejected, f.Group().Stats()[1].State)
	})
}
