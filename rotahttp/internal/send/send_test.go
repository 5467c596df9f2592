package send

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp/internal/connect"
	"github.com/rota/rota/upstream"
)

type backends func(*http.Request) (*http.Response, error)

func (b backends) RoundTrip(r *http.Request) (*http.Response, error) { return b(r) }

// newSender has the backend a, and b as its backup.
func newSender(t *testing.T, answer backends) *Sender {
	group, err := upstream.New([]upstream.Member[*url.URL]{
		{ID: "a", Value: &url.URL{Scheme: "http", Host: "a"}},
		{ID: "b", Value: &url.URL{Scheme: "http", Host: "b"}, Priority: 1},
	}, upstream.Config[*url.URL]{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, group.Close()) })
	failed := func(r *http.Response) bool { return r.StatusCode >= http.StatusInternalServerError }
	clients := connect.NewClients(nil)
	clients.Configure(connect.Config{Base: answer})
	shared := NewShared(clients)
	return New(shared, Settings{Group: group, Failed: failed, ResponseTimeout: time.Minute})
}

func TestResultNamesEveryBackendThatWasTried(t *testing.T) {
	s := newSender(t, func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: map[string]int{"a": 503, "b": 200}[r.URL.Host]}, nil
	})
	result := s.Send(httptest.NewRequest(http.MethodGet, "/", nil), Options{})
	require.NoError(t, result.Err)
	assert.Equal(t, http.StatusOK, result.Response.StatusCode)
	assert.Equal(t, 2, result.Attempts)
	assert.Equal(t, "a,b", result.Tried)
	assert.Equal(t, "b", result.Member)
}

func TestSendersKeepTheirOwnSettingsAndShareTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := newSender(t, func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		settings := long.Settings()
		settings.ResponseTimeout = time.Second
		short := New(long.shared, settings)
		for want, s := range map[time.Duration]*Sender{time.Second: short, time.Minute: long} {
			began := time.Now()
			assert.ErrorIs(t, s.Send(httptest.NewRequest(http.MethodPost, "/", nil), Options{}).Err, errNoResponse)
			assert.Equal(t, want, time.Since(began))
		}
		assert.EqualValues(t, 2, long.shared.Stats().Responses["error"])

		require.NoError(t, long.shared.Drain(t.Context()))
		assert.ErrorIs(t, short.Send(httptest.NewRequest(http.MethodGet, "/", nil), Options{}).Err, upstream.ErrClosed)
	})
}
