package rotahttp_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

// twoBackends returns a transport for the backend a, with b as its backup. They get their requests through cfg.Base.
func twoBackends(t *testing.T, cfg config) *rotahttp.Transport {
	list, err := rotahttp.Backends("a:80", "b:80")
	require.NoError(t, err)
	list[1].Priority = 1
	transport, err := rotahttp.NewTransport(list, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, transport.Close()) })
	return transport
}

func TestShutdownKeepsItsDeadlineWhileCloseWaits(t *testing.T) {
	t.Parallel()
	const deadline = 100 * time.Millisecond
	for name, group := range map[string]groupConfig{
		"OnEvent": {OnEvent: func(upstream.Event) { time.Sleep(time.Minute) }},
		"Probe":   {Check: upstream.Check[*url.URL]{Probe: func(context.Context, *url.URL) error { time.Sleep(time.Minute); return nil }}},
	} {
		for _, want := range []error{nil, context.DeadlineExceeded} {
			synctest.Test(t, func(t *testing.T) {
				defer time.Sleep(time.Hour) // for the slow functions
				transport := twoBackends(t, config{Group: group, Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
					time.Sleep(30 * time.Second)
					return &http.Response{StatusCode: http.StatusOK}, nil
				})})
				time.Sleep(20 * time.Second) // a check has begun
				if want != nil {
					go func() { _, _ = (&http.Client{Transport: transport}).Get("http://service/") }()
					synctest.Wait()
				}
				require.NoError(t, transport.Group().Update(nil))

				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				defer cancel()
				began := time.Now()
				assert.Equal(t, want, transport.Shutdown(ctx), name)
				assert.Equal(t, deadline, time.Since(began), name)
				synctest.Wait()
				assert.ErrorIs(t, transport.Group().Update(nil), upstream.ErrClosed, name)
			})
		}
	}
}

func TestOnEventMayStopItsTransport(t *testing.T) {
	t.Parallel()
	for _, stop := range []func(*rotahttp.Transport) error{
		(*rotahttp.Transport).Close,
		func(t *rotahttp.Transport) error { return t.Shutdown(context.Background()) },
	} {
		synctest.Test(t, func(t *testing.T) {
			own, stopped := make(chan *rotahttp.Transport, 1), make(chan error)
			transport := twoBackends(t, config{Group: groupConfig{OnEvent: func(upstream.Event) {
				select {
				case transport := <-own:
					stopped <- stop(transport)
				default:
				}
			}}})
			synctest.Wait()
			own <- transport
			require.NoError(t, transport.Group().Update(nil))
			assert.NoError(t, <-stopped)
		})
	}
}

func TestQueuedWriteIsNotSentOnceShutdownHasGivenUp(t *testing.T) {
	t.Parallel()
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			list, err := rotahttp.Backends("backend:80")
			require.NoError(t, err)
			near, far := net.Pipe()
			defer far.Close()
			transport, err := rotahttp.NewTransport(list, config{Group: groupConfig{MaxInFlight: 1}, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
				assert.Equal(t, http.MethodGet, r.Method)
				return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: near}, nil
			})})
			require.NoError(t, err)
			f := &fleet{Transport: transport}
			_, err = transport.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
			require.NoError(t, err)
			go func() { assert.Zero(t, f.send(http.MethodPost)) }()
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			require.ErrorIs(t, transport.Shutdown(ctx), context.DeadlineExceeded)
			synctest.Wait()
		})
	}
}
