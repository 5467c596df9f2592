package rotahttp_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

var errWithSecrets = errors.New(`Get "http://me:secret@origin/orders?token=secret": EOF`) //nolint:staticcheck // net/http words its errors so

func TestStatusPageAndEventsShowNoPasswordOrQuery(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*upstream.Group[int]){
		"work": func(g *upstream.Group[int]) {
			_ = g.Do(t.Context(), rota.NoKey, func(context.Context, int) (upstream.Outcome, error) { return upstream.Failure, errWithSecrets })
		},
		"connection": func(g *upstream.Group[int]) { g.SetConnection(g.Members()[0].ID, errWithSecrets) },
		"list":       func(g *upstream.Group[int]) { g.SetListError(errWithSecrets) },
		"check":      nil,
	} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			cfg := upstream.Config[int]{OnEvent: upstream.LogEvents(slog.New(slog.NewTextHandler(&log, nil)))}
			if fail == nil {
				cfg.Check.Required, cfg.Check.Probe = true, func(context.Context, int) error { return errWithSecrets }
				fail = func(g *upstream.Group[int]) {
					synctest.Wait()
					_, err := g.TryAcquire(rota.NoKey)
					assert.ErrorIs(t, err, errWithSecrets)
					assert.NotContains(t, err.Error(), "token=secret")
				}
			}
			group, err := upstream.New([]upstream.Member[int]{{ID: "postgres://me:secret@db/app?key=secret"}}, cfg)
			require.NoError(t, err)
			fail(group)
			for _, path := range []string{"/", "/status.json"} {
				page := httptest.NewRecorder()
				rotahttp.StatusHandler(group).ServeHTTP(page, httptest.NewRequest(http.MethodGet, path, nil))
				assert.Contains(t, page.Body.String(), "origin/orders", name)
				assert.NotContains(t, page.Body.String(), "secret", name)
			}
			require.NoError(t, group.Close())
			assert.NotContains(t, log.String(), "secret", name)
		})
	}
}

func TestTransportsErrorsShowNoPasswordOrQuery(t *testing.T) {
	t.Parallel()
	backend := upstream.Member[*url.URL]{ID: "http://me:secret@a:1", Value: &url.URL{Scheme: "http", Host: "a:1"}}
	transport, err := rotahttp.NewTransport([]upstream.Member[*url.URL]{backend}, rotahttp.Config{
		Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errWithSecrets },
	})
	require.NoError(t, err)
	defer transport.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://service/?token=secret", nil)
	require.NoError(t, err)
	_, sent := transport.RoundTrip(request) //nolint:bodyclose // There is no response.
	assert.ErrorIs(t, sent, errWithSecrets)
	_, address := rotahttp.Backends("http://a:1?token=secret")
	_, path := rotahttp.NewTransport(nil, rotahttp.Config{HealthPath: "healthz?token=secret"})
	for _, err := range []error{sent, address, path} {
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "secret")
	}
}
