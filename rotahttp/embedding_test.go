package rotahttp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func TestBaseGetsHealthAndRetries(t *testing.T) {
	t.Parallel()
	base := new(http.Transport)
	var sent atomic.Int64
	cfg := config{HealthPath: "/", Repeatable: putsRepeat, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		sent.Add(1)
		return base.RoundTrip(r)
	})}
	t.Cleanup(base.CloseIdleConnections)
	cfg.Group.Check.Interval = time.Hour
	r := newRig(t, inOrder(dead(t), serve(t, readThenHangUp), serve(t, echo)), cfg)
	eventually(t, func() bool { return sent.Load() == 3 && r.Group().Ready() })
	assert.Equal(t, "x", r.do("PUT", "x").text)
	assert.Equal(t, 502, r.do("POST", "x").StatusCode, "it fails over after the dial error, and no further")
	assert.EqualValues(t, 3+3+2, sent.Load())

	client := newRig(t, members(serve(t, switchTo("websocket"))), config{Base: base}).dial(upgrading + "hello")
	assert.Equal(t, 101, client.response().StatusCode)
	require.NoError(t, client.CloseWrite())
	text, _ := io.ReadAll(client.in)
	assert.Equal(t, "hello bye", string(text))
}

func TestBaseRefusesSettingsForConnections(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]config{
		"TLS": {TLS: new(tls.Config)}, "Dial": {Dial: new(net.Dialer).DialContext}, "DialTimeout": {DialTimeout: 1},
		"IdleTimeout": {IdleTimeout: 1}, "MaxConnectionAge": {MaxConnectionAge: 1}, "a socket": {},
	} {
		cfg.Base = http.DefaultTransport
		socket, _ := rotahttp.Backends("unix:/run/app.sock")
		_, err := rotahttp.NewTransport(socket, cfg)
		assert.ErrorContains(t, err, name)
	}
}

func TestTimeoutCoversTheQueueAndAllAttempts(t *testing.T) {
	t.Parallel()
	const limit = 100 * time.Millisecond
	r := newRig(t, members(serve(t, stall), serve(t, stall)), config{Timeout: limit})
	assert.Equal(t, 504, r.get().StatusCode)
	assert.EqualValues(t, 1, r.total().Picks)
	assert.Zero(t, r.failures())

	r = newRig(t, inOrder(serve(t, answer(503)), serve(t, stall)), config{Timeout: 5 * limit})
	assert.Equal(t, "backend says 503", r.get().text, "a real answer is better than a timeout")

	r = newRig(t, members(serve(t, stallsInBody)), config{Timeout: 5 * limit, Group: groupConfig{MaxInFlight: 1}})
	holder := r.dial(plainGet)
	holder.response()
	assert.Equal(t, 503, r.get().StatusCode)
	assert.Equal(t, 1, r.total().InFlight, "it does not limit a response that has begun")
	holder.hangUp()
}

func TestEveryTimeoutSaysThatItIsOne(t *testing.T) {
	t.Parallel()
	const short = 50 * time.Millisecond
	neverConnects := func(ctx context.Context, _, _ string) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() }
	for name, c := range map[string]struct {
		cfg      config
		handler  http.HandlerFunc
		deadline time.Duration
	}{
		"the context":     {config{}, stall, short},
		"ResponseTimeout": {config{ResponseTimeout: short}, stall, time.Minute},
		"Timeout":         {config{Timeout: short}, stall, time.Minute},
		"BodyTimeout":     {config{BodyTimeout: short}, stallsInBody, time.Minute},
		"DialTimeout":     {config{DialTimeout: short, Dial: neverConnects}, echo, time.Minute},
	} {
		for _, scheme := range []string{"http", "h2c"} {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://service/", nil)
			response, err := (&http.Client{Transport: newRig(t, members(serveAs(t, scheme, c.handler)), c.cfg)}).Do(request)
			if err == nil {
				_, err = io.ReadAll(response.Body)
			}
			cancel()
			assert.True(t, os.IsTimeout(err), "%s: %v", name, err)
			assert.ErrorIs(t, err, context.DeadlineExceeded, name)
		}
	}
	_, err := (&http.Client{Transport: newRig(t, members(dead(t)), config{})}).Get("http://service/")
	assert.False(t, os.IsTimeout(err))
}

type lateByte time.Duration

func (d lateByte) Read(p []byte) (int, error) {
	time.Sleep(time.Duration(d))
	return copy(p, "x"), io.EOF
}

func TestTimeoutSurvivesAChangeOfTurnAsItFires(t *testing.T) {
	t.Parallel()
	const limit = 20 * time.Millisecond
	r := newRig(t, members(serve(t, stall)), config{ResponseTimeout: 5 * limit}, func(cfg *rotahttp.HandlerConfig) { cfg.ClientTimeout = limit })
	var clients sync.WaitGroup
	for range 50 {
		time.Sleep(2 * time.Millisecond)
		clients.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			r.proxy.Config.Handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "PUT", "/", lateByte(limit)))
			assert.NoError(t, ctx.Err())
		})
	}
	clients.Wait()
}

func TestHooksChangeResponsesAndWriteErrors(t *testing.T) {
	t.Parallel()
	hooks := func(cfg *rotahttp.HandlerConfig) {
		cfg.ModifyResponse = func(r *http.Response) error {
			if r.Request.Header.Get("Refuse") != "" {
				return errors.New("refused")
			}
			r.Header.Del("Content-Length")
			r.StatusCode, r.Body = 203, io.NopCloser(io.MultiReader(r.Body, strings.NewReader(", changed")))
			return nil
		}
		cfg.ErrorHandler = func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Header.Get("Refuse") != "silently" {
				w.WriteHeader(rotahttp.ErrorStatus(err))
				fmt.Fprint(w, err, " ", rotahttp.RequestID(r.Context()))
			}
		}
	}
	r := newRig(t, members(serve(t, answer(200))), config{}, hooks)
	got := r.get()
	assert.Equal(t, "203 backend says 200, changed", fmt.Sprint(got.StatusCode, " ", got.text))
	got = r.get("Refuse", "yes")
	assert.Equal(t, "502 refused "+got.Header.Get("X-Request-Id"), fmt.Sprint(got.StatusCode, " ", got.text))
	assert.Equal(t, 502, r.get("Refuse", "silently").StatusCode)
	assert.Zero(t, r.failures())

	r = newRig(t, nil, config{}, hooks)
	assert.Equal(t, 503, r.get().StatusCode)
	assert.Equal(t, "14", r.do("POST", "", "Content-Type", "application/grpc").Header.Get("Grpc-Status"))
}

func TestShutdownWaitsForTunnelsAndThenCutsThemOff(t *testing.T) {
	t.Parallel()
	for _, patient := range []bool{true, false} {
		r := newRig(t, members(serve(t, switchTo("websocket"))), config{})
		client := r.dial(upgrading)
		client.response()
		require.NoError(t, r.Group().Update(nil)) // a removed backend's tunnel counts too
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- r.Shutdown(ctx) }()
		eventually(t, func() bool {
			_, err := (&http.Client{Transport: r}).Get("http://service/")
			return errors.Is(err, upstream.ErrClosed)
		})
		fmt.Fprintln(client, "still here")
		line, _ := client.in.ReadString('\n')
		assert.Equal(t, "still here\n", line)
		assert.Empty(t, ended)
		if patient {
			client.hangUp()
			assert.NoError(t, <-ended)
		} else {
			cancel()
			assert.ErrorIs(t, <-ended, context.Canceled)
			_, err := io.ReadAll(client.in)
			assert.NoError(t, err)
		}
		cancel()
	}
}

func TestRequiredHealthCheckKeepsRequestsFromABackend(t *testing.T) {
	t.Parallel()
	standby := func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/primary", r.URL.Path)
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	cfg := config{HealthPath: "/primary", Group: groupConfig{Check: upstream.Check[*url.URL]{Required: true}}}
	list := members(serve(t, standby), serve(t, answer(201)))
	r := newRig(t, list, cfg)
	for range 4 {
		assert.Equal(t, 201, r.get().StatusCode)
	}
	r = newRig(t, list[:1], cfg)
	assert.Equal(t, 503, r.get().StatusCode)
	r.log.await(t, "status 503")
}
