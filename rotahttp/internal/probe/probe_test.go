package probe

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp/internal/connect"
)

type backend func(*http.Request) *http.Response

func (b backend) RoundTrip(r *http.Request) (*http.Response, error) { return b(r), nil }

func TestPathPassesBelow400(t *testing.T) {
	var status int
	check, err := Prober{Via: connect.New(connect.Config{Base: backend(func(r *http.Request) *http.Response {
		assert.Equal(t, "http://a:80/healthz?deep=1", r.URL.String())
		return &http.Response{StatusCode: status}
	})})}.Path("/healthz?deep=1")
	require.NoError(t, err)
	target := &url.URL{Scheme: "h2c", Host: "a:80"}
	status = 399
	assert.NoError(t, check(t.Context(), target))
	status = 400
	assert.EqualError(t, check(t.Context(), target), "status 400")
}

func TestGRPCPassesOnlyWhileServing(t *testing.T) {
	var answer string
	check := Prober{Via: connect.New(connect.Config{Base: backend(func(r *http.Request) *http.Response {
		asked, _ := io.ReadAll(r.Body)
		assert.Equal(t, "\x00\x00\x00\x00\x06\x0a\x04shop", string(asked))
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer)), Trailer: http.Header{"Grpc-Status": {"0"}}}
	})})}.GRPC("shop")
	target := &url.URL{Scheme: "http", Host: "a:80"}
	answer = "\x00\x00\x00\x00\x02\x08\x01"
	assert.NoError(t, check(t.Context(), target))
	answer = "\x00\x00\x00\x00\x02\x08\x02"
	assert.EqualError(t, check(t.Context(), target), "it is not serving")
}
